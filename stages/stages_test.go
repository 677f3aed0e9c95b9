package stages

import (
	"errors"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/executor"
	"gitlab.com/ptb-ci/ptb/internal/api"
	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func TestWhatTheDriverMakesOfAJob(t *testing.T) {
	for _, c := range []struct {
		variables, script string
		role              role
		mustWork          bool
	}{
		{"", "make", runsPlainly, false},
		{"PTB_INTERRUPTIBLE=true", "make\n # ptb queue -- rspec", runsPlainly, false},
		{"PTB_GLOB=*", "rspec $PTB_FILES", loops, true},
		{"PTB_GLOB=*", "echo ptb split mode; ./tests", loops, true},
		{"PTB_GLOBS=*", "rspec ${PTB_FILES}", loops, true},
		{"PTB_GLOB=* PTB_MODE=rerun", "ptb queue -- rspec", loops, true},
		{"PTB_GLOB=*", "ptb queue -- rspec", watches, true},
		{"PTB_GLOB=* PTB_MODE=split", "ptb split -- rspec", watches, true},
		{"PTB_LIST=l PTB_MODE=Queue", "./ci.sh", watches, true},
		{"", "ptb queue \\\n --glob '*' -- rspec", watches, true},
		{"PTB_MODE=queue", "make lint", watches, false},
		{"PTB_URL=https://ptb.example.com", "ptb verify", watches, false},
	} {
		t.Run(c.variables+" "+c.script, func(t *testing.T) {
			setVariables(t, c.variables)
			if p := planFor(&executor.Job{Script: []string{c.script}}); p.role != c.role || p.mustWork != c.mustWork || p.mistakes != nil {
				t.Errorf("got %+v", p)
			}
		})
	}
}

func TestScriptsThatWouldRunNothingAreRefused(t *testing.T) {
	for _, c := range []struct{ variables, script, after, want string }{
		{"PTB_GLOB= PTB_MODE=rerun", "./tests.sh", "", `PTB_MODE: ""`},
		{"", "export PTB_GLOB='t/*'; ./test $PTB_FILES", "", "under variables:"},
		{"", "./test $PTB_FILES", "", "${PTB_FILES:-}"},
		{"PTB_GLOB=*", "make", "./test $PTB_FILES", "only after_script"},
		{"", "make", "ptb queue -- ./test", "only after_script"},
		{"PTB_GLOB=*", "ptb queue --no-append -- \\\n cmd $PTB_FILES", "", "before ptb sets them"},
		{"PTB_GLOB=* PTB_NO_APPEND=true", `ptb split -- cmd "${PTB_FILES}"`, "", "before ptb sets them"},
		{"PTB_GLOB=*", `ptb queue -- bash -c "cd x; cmd $PTB_FILES"`, "", "before ptb sets them"},
		{"PTB_GLOB=*", "ptb queue -- cmd --from $PTB_FILES_PATH", "", "before ptb sets them"},

		{"PTB_GLOB=", "make lint", "", ""},
		{"", "./test ${PTB_FILES:-}", "", ""},
		{"", "export PTB_GLOB='t/*'; ptb queue -- ./test", "", ""},
		{"PTB_GLOB=*", "ptb queue -- cmd $PTB_FILES", "", ""},
		{"PTB_GLOB=*", `ptb queue --no-append -- sh -c 'cmd $PTB_FILES'`, "echo $PTB_FILES", ""},
		{"PTB_GLOB=*", `ptb queue --no-append -- sh -c "cmd \$PTB_FILES"`, "", ""},
	} {
		t.Run(c.variables+" "+c.script, func(t *testing.T) {
			setVariables(t, c.variables)
			err := planFor(&executor.Job{Script: []string{c.script}, AfterScript: []string{c.after}}).mistakes
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAFolderThatDisagreesWithTheScript(t *testing.T) {
	setVariables(t, "PTB_GLOB=* PTB_DIR=web RUNNER_TEMP_PROJECT_DIR=/shop.tmp")
	for text, warns := range map[string]bool{
		"jest $PTB_FILES": true, "cd api && jest $PTB_FILES": true, "cd web\ncd ..\njest $PTB_FILES": true,
		`cd "$PTB_DIR"; jest $PTB_FILES`: false, "cd /shop/web\njest $PTB_FILES\ncd ..": false, "npm --prefix web test -- $PTB_FILES": false,
		"(cd api; make)\ncd web\njest $PTB_FILES": false, "cd $(find-it)\njest $PTB_FILES": false,
	} {
		if warning := script(text).wrongFolder(&executor.Job{}, "web"); (warning != "") != warns {
			t.Errorf("%q: %q", text, warning)
		}
	}
}

func setVariables(t *testing.T, variables string) {
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("CUSTOM_ENV_"+name, value)
	}
}

func TestEveryWorkerThatStartsMustEnd(t *testing.T) {
	w := &watcher{job: run.Job{Scratch: "/scratch"}}
	start := func(name string) string {
		return ts.Must(w.Start(t.Context(), api.Worker{Name: name, Mode: run.Queue}))(t).Scratch
	}
	unfinished := func() bool { return w.unfinished(true) != nil }
	if !unfinished() || w.unfinished(false) != nil {
		t.Error("with no worker, only a job that needs one is unfinished")
	}
	first, second := start("../a"), start("b")
	if first == second || start("../a") != first || strings.Contains(first, "..") {
		t.Errorf("the workers' folders are %q and %q", first, second)
	}
	ts.Check(t, w.End(t.Context(), api.Worker{Name: "../a"}))
	if err := w.End(t.Context(), api.Worker{Name: "c"}); err == nil || !unfinished() || w.abandonedScratch()[0] != second {
		t.Errorf("one worker hasn't ended: %v", err)
	}
	ts.Check(t, w.End(t.Context(), api.Worker{Name: "b"}))
	if unfinished() {
		t.Error("both workers have ended")
	}
}

func TestARefusedWorkerFailsTheJob(t *testing.T) {
	w := &watcher{driversMode: run.Rerun}
	_, err := w.Start(t.Context(), api.Worker{Name: "a", Mode: run.Queue})
	if err == nil || !errors.Is(w.unfinished(false), err) || !jobsFault(err) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyOutagesAreSystemFailures(t *testing.T) {
	for code, want := range map[run.Code]bool{run.Mismatch: true, run.Expired: true, run.Taken: true, run.Unavailable: false, run.LostClaims: false, run.Internal: false} {
		if jobsFault(run.Errorf(code, "trouble")) != want {
			t.Errorf("%s should be the job's fault: %t", code, want)
		}
	}
}
