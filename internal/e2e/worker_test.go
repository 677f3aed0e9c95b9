package e2e

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/report"
	tr "gitlab.com/ptb-ci/ptb/internal/testkit/testrunner"
)

// later is another job of the same pipeline, which selects no files.
func (s *site) later(job tr.Job, script ...string) tr.Job {
	return tr.Job{Pipeline: job.Pipeline, Name: "later", Script: script}.With(s.variables...)
}

// matrix makes the jobs of a parallel:matrix, each from its variables.
func matrix(job tr.Job, rows ...[]string) (jobs []tr.Job) {
	for i, variables := range rows {
		var values []string
		for _, variable := range variables {
			_, value, _ := strings.Cut(variable, "=")
			values = append(values, value)
		}
		one := job.With(variables...).Retry()
		one.Name, one.Index, one.Total = fmt.Sprintf("%s: [%s]", job.Name, strings.Join(values, ", ")), i+1, len(rows)
		jobs = append(jobs, one)
	}
	return jobs
}

func TestFlagsSelectWhenTheCommandStarts(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		s.suite(4)
		for script, want := range map[string]string{
			`ptb queue --glob 't/*{0,1}.test' --glob t/00003.test --exclude '**/*1.test' -- ./record`: "t/00000.test t/00003.test",
			`cd t; ptb split --dir t --glob '*2.test' -- ../record`:                                   "00002.test",
			`printf 'b\r\n\r\na\r\n' | ptb queue --list - -- ./record`:                                "a b",
			`ptb split --list <(echo c) -- ./record`:                                                  "c",
			`cd t; echo d >made; ptb queue --list made -- ../record`:                                  "d",
			`echo e >made; export PTB_GLOB= PTB_LIST=made; ptb queue -- ./record`:                     "e",
			`mkdir -p gen/x; : >gen/x/f; ptb queue --glob 'gen/**' -- ./record`:                       "gen/x/f",
			`ptb queue --allow-empty --list - -- ./record </dev/null; ptb verify`:                     "",
			`PTB_ALLOW_EMPTY=True ptb split --glob none -- ./record`:                                  "",
		} {
			if results := s.green(s.job(script).Parallel(2)...); strings.Join(s.ran(results...), " ") != want {
				t.Errorf("%q ran in %s", s.ran(results...), results[0])
			}
		}
		s.eachFileOnce(s.green(s.plain(`ptb split --glob 't/**' -- ./record`).Parallel(6)...)...)
		for script, words := range map[string]string{
			"ptb queue --list - -- ./record </dev/null":     "PTB_ALLOW_EMPTY",
			"ptb queue --glob t/* -- ./record":              "put each pattern in quotes",
			"ptb queue --node 1/2 -- ./record":              "needs --group",
			"ptb queue --node 0/2 --group x -- true":        "counting from 1",
			"ptb split --list record --list record -- true": "only once",
			"PTB_GLOB= PTB_GLOBS=x ptb queue -- true":       "both empty",
			"ptb queue --glob a --list b -- ./record":       "both set",
		} {
			s.red(s.run(s.job(script)), 1, words)
		}
	})
}

func TestWhatTheScriptMakesStaysOutOfTheGlob(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		job := s.suite(4).job("mkdir -p venv/lib; : >venv/lib/$CI_JOB_ID.test; : >venv/lib/x.spec", "echo LATER=1 >>$GITLAB_ENV", queueScript)
		s.eachFileOnce(s.green(job.With("PTB_GLOB=**/*.test **/*.spec").Parallel(2)...)...)
	})
}

func TestALateNodeStillRunsItsScript(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		jobs := s.suite(4).job(queueScript, `[ $CI_NODE_INDEX != 1 ] || exit 9`).Parallel(2)
		s.eachFileOnce(s.green(jobs[1])...)
		s.red(s.run(jobs[0]), 9, "nothing to run")
	})
}

func TestPlacesInAMatrix(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		s.suite(12)
		rows := [][]string{{"B=chrome", "S=1"}, {"B=chrome", "S=2"}, {"B=firefox", "S=1"}, {"B=firefox", "S=2"}}
		results := s.green(matrix(s.job(`ptb split --group "e2e $B" --node $S/2 -- ./record`), rows...)...)
		s.eachFileOnce(results[:2]...)
		s.eachFileOnce(results[2:]...)
		if retry := s.green(results[1].Job.Retry())[0]; !reflect.DeepEqual(s.batches(retry), s.batches(results[1])) || strings.Contains(retry.Log, "gets all files") {
			t.Error(retry)
		}

		forgetful := matrix(s.job(`ptb queue --group e2e --node $S/2 -- ./record`).With("PTB_ON_ERROR=run-all"), rows...)
		s.green(forgetful[0])
		s.red(s.run(forgetful[2]), 1, `the job "test: [chrome, 1]" is already node 1 of "e2e"`)

		whole := s.green(matrix(s.job(queueScript), rows...)[1])[0]
		s.eachFileOnce(whole)
		s.says(whole.Log, "gets all files", "PTB_NODE: $SHARD/3")
	})
}

func TestTheDriverShardsAMatrixByVariables(t *testing.T) {
	s := newSite(t).suite(12)
	s.eachFileOnce(s.green(matrix(s.job(splitScript).With("PTB_GROUP=e2e", "PTB_NODE=$S/2"), []string{"S=1"}, []string{"S=2"})...)...)
}

func TestTwoQueuesInOneJobNeedTwoGroups(t *testing.T) {
	onEveryRunner(t, func(_ *testing.T, s *site) {
		s.suite(12)
		s.eachFileOnce(s.green(s.plain(`ptb queue --group a --glob 't/0000*' -- ./record`, `ptb queue --group b --glob 't/0001*' -- ./record`).Parallel(2)...)...)
		s.red(s.run(s.job(queueScript, queueScript)), 1, "a second time", "its own --group")
	})
}

func TestVerifyAndReportInALaterJob(t *testing.T) {
	onEveryRunner(t, func(t *testing.T, s *site) {
		jobs := s.suite(9).job("ptb split -- ./record || true").Parallel(3)
		verify := s.later(jobs[0], "ptb verify")
		s.red(s.run(verify), 1, "no job of this pipeline has called ptb")

		s.green(jobs[0], fault(jobs[1], 0, "exit 1"))
		s.red(s.run(verify), 1, "only 3 of 9 files passed", fmt.Sprintf("node 2 (job %d) has 3 files in batches that failed", jobs[1].ID), "node 3 never called ptb")
		s.green(jobs[1].Retry(), jobs[2])
		s.says(s.green(verify)[0].Log, "test: 9 files on 3 nodes, and all passed")

		s.run(fault(jobs[0].Retry(), 0, "kill -9 $PPID"))
		s.red(s.run(verify), 1, "has 3 files that it didn't finish")
		s.green(named(s.later(jobs[0], "ptb queue --glob record -- true"), "other"))
		s.says(s.green(s.later(jobs[0], "PTB_GROUP=other ptb verify"))[0].Log, `not checked, because of --group or PTB_GROUP: "test"`)
		s.red(s.run(s.later(jobs[0], "ptb verify --group test --group other")), 1, "didn't finish")
		s.red(s.run(s.later(jobs[0], "ptb verify --group Other")), 1, `no group "Other"`, `"other", "test"`)

		r := s.green(s.later(jobs[0], "ptb report --job test", "ptb report --pipeline $CI_PIPELINE_ID --json >"+s.out+"/report"))[0]
		s.says(r.Log, "split mode, 3 nodes, 9 files", "2 retry")
		if got := decode[report.Report](t, read(t, s.out+"/report")); !slices.EqualFunc(got.Groups, []string{"other", "test"}, func(g report.Group, name string) bool { return g.Name == name }) {
			t.Errorf("got %+v", got)
		}
	})
}

func TestADriverWithNoDatabaseLeavesTheJobToItsServer(t *testing.T) {
	s := newSite(t).suite(6)
	s.withServer()
	s.Driver = tr.Subcommands(binary)
	s.eachFileOnce(s.green(s.job(queueScript).Parallel(2)...)...)

	s.Driver = tr.Subcommands(binary, "--config", s.config)
	s.eachFileOnce(s.green(s.job(queueScript).With("PTB_URL=http://127.0.0.1:1").Parallel(2)...)...) // the socket wins
}
