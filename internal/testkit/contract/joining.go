package contract

import (
	"slices"
	"time"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func onlyTheFirstNodeSendsFiles(p *pipeline) {
	byDigest := func(node int) error {
		j := p.newJob(node)
		j.join.Digest, j.join.Files = run.Digest(j.join.Files), nil
		return j.tryJoin()
	}
	p.expectError(byDigest(1), run.NeedFiles, "with the files")
	if first := p.joined(1); first.admission.NewFiles != len(p.join.Files) {
		p.Errorf("in a first run, %d files are new", first.admission.NewFiles)
	}
	ts.Check(p, byDigest(2))
}

func aNodeBelongsToOneJob(p *pipeline) {
	first := p.joined(1)
	ts.Check(p, first.tryJoin())
	first.join.Worker = "another"
	p.expectError(first.tryJoin(), run.Taken, "a second time")

	other := p.newJob(1)
	other.join.JobName = "lint"
	p.expectError(other.tryJoin(), run.Taken, `this job is "lint"`)
}

func nodesMustAgree(p *pipeline) {
	p.join.Dir = "web"
	p.joined(1)
	for words, change := range map[string]func(*run.Join){
		"this one says 3":      func(j *run.Join) { j.Nodes = 3 },
		"in split mode":        func(j *run.Join) { j.Mode = run.Split },
		"the same --framework": func(j *run.Join) { j.Accounted = false },
		"only some have --cut": func(j *run.Join) { j.Cut = true },
		"the same PTB_DIR":     func(j *run.Join) { j.Dir = "api" },
		`Only here: "z". Only there: "spec/00_spec.rb".`: func(j *run.Join) { j.Files = slices.Concat(j.Files[1:], []run.File{{Path: "z"}}) },
	} {
		j := p.newJob(2)
		change(&j.join)
		p.expectError(j.tryJoin(), run.Mismatch, words)
	}
}

func jobsAreApart(p *pipeline) {
	owner := p.joined(1)
	for _, caller := range []run.Caller{{Project: p.caller.Project, Pipeline: lastID.Add(1)}, {Project: lastID.Add(1), Pipeline: p.caller.Pipeline}} {
		caller.Job = p.standing().Nodes[0].Job
		other := p.as(caller)
		if reply, err := other.Next(p.Context(), owner.step); err == nil {
			p.Errorf("%+v claimed %+v", caller, reply.Batch)
		}
		if err := other.Fail(p.Context(), owner.step.Place); err == nil {
			p.Errorf("%+v failed the node", caller)
		}
		if runs := ts.Must(other.Standings(p.Context()))(p); len(runs) > 0 {
			p.Errorf("%+v sees %+v", caller, runs)
		}
	}
	p.expectEachFileOnce(owner.drain()...)
	p.expectVerdict(run.Green, "after another's calls")
}

func theCallerOutranksTheJoin(p *pipeline) {
	p.join.PipelineCreated = time.Now().AddDate(-1, 0, 0)
	p.expectError(p.newJob(1).tryJoin(), run.Expired, "run a new pipeline")
	p.caller.JobName, p.caller.PipelineCreated = "rspec", time.Now()
	p.joined(1)
	p.caller.JobName = "lint"
	p.expectError(p.newJob(1).tryJoin(), run.Taken, `this job is "lint"`)
}

func requestsAreValidated(p *pipeline) {
	for words, change := range map[string]func(*run.Join){
		"needs a group":      func(j *run.Join) { j.Group = "" },
		"needs a worker":     func(j *run.Join) { j.Worker = "" },
		"1 to 200 nodes":     func(j *run.Join) { j.Nodes = run.MaxNodes + 1 },
		"no node 3 among 2":  func(j *run.Join) { j.Node = 3 },
		"no node 0":          func(j *run.Join) { j.Node = 0 },
		"is no mode":         func(j *run.Join) { j.Mode = "fast" },
		"is no policy":       func(j *run.Join) { j.Policy = "fast" },
		"only in queue mode": func(j *run.Join) { j.Mode, j.Cut = run.Split, true },
		"is missing":         func(j *run.Join) { j.PipelineCreated = time.Time{} },
		"in the future":      func(j *run.Join) { j.PipelineCreated = time.Now().AddDate(0, 0, 2) },
		"bytewise order":     func(j *run.Join) { j.Files = []run.File{{Path: "b"}, {Path: "a"}} },
		"of one line":        func(j *run.Join) { j.Files = []run.File{{Path: "a\nb"}} },
		"with no NUL":        func(j *run.Join) { j.Group = "a\x00" },
	} {
		j := p.newJob(1)
		change(&j.join)
		p.expectError(j.tryJoin(), run.Invalid, words)
	}
	j := p.joined(1)
	for words, change := range map[string]func(*run.Step){
		"no node 0":       func(s *run.Step) { s.Node = 0 },
		"must come with":  func(s *run.Step) { s.After = 1 },
		"and only then":   func(s *run.Step) { s.Result = &run.Result{} },
		"is no exit code": func(s *run.Step) { s.After, s.Result = 1, &run.Result{ExitCode: 256} },
		"with no NUL":     func(s *run.Step) { s.Group = "a\x00" },
	} {
		step := j.step
		change(&step)
		_, err := j.Next(p.Context(), step)
		p.expectError(err, run.Invalid, words)
	}
	_, err := j.Heartbeat(p.Context(), run.Heartbeat{Place: j.step.Place, Ending: "done"})
	p.expectError(err, run.Invalid, "is no ending")
	b := j.next()
	for words, piece := range map[string]run.Piece{
		"needs a serial number": {File: b.Files[0], Cases: []string{"a"}},
		"with --cut":            {Serial: 1, File: b.Files[0], Cases: []string{"a"}},
	} {
		_, err := j.PutBack(p.Context(), run.PutBack{Place: j.step.Place, Progress: run.Progress{Batch: 1}, Pieces: []run.Piece{piece}})
		p.expectError(err, run.Invalid, words)
	}
}
