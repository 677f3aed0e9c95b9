package framework

import "gitlab.com/ptb-ci/ptb/internal/run"

// FolderVariable tells an adapter where its folder is, which holds the three files below.
const FolderVariable = "PTB_ADAPTER"

// The files of that folder.
const (
	StartFile   = "start.json" // a Start
	EventsPipe  = "events"     // the adapter writes an Event on each line
	AnswersPipe = "answers"    // after the events Next and Ask, it reads one line: a JSON list of strings
)

// Start is what an adapter knows when its process starts. The paths are those of File.Path.
type Start struct {
	Files []string `json:"files"`
	All   []string `json:"all"`
	Label string   `json:"label"`
	// Steered asks an adapter that can to send Found and Ask.
	Steered bool `json:"steered"`
	// Only has the cases to run, by path, for those of Files that aren't to run whole. An adapter that sends Ask can ignore it.
	Only map[string][]string `json:"only"`
}

// Event is one thing that a framework has done.
type Event struct {
	Kind    Kind    `json:"event"`
	File    string  `json:"file,omitempty"` // a path or a name of the batch. A path may have its links resolved.
	Case    string  `json:"case,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Text    string  `json:"text,omitempty"`
	Untimed bool    `json:"untimed,omitempty"` // Seconds says nothing of the file, as when its result came from a cache
	Cases   []Case  `json:"cases,omitempty"`
	// Worker tells the framework's workers apart, where it has several. Each has one file in hand at a time.
	Worker    int `json:"worker,omitempty"`
	run.Hints     // of a failed case
}

// Case is a selected case of a file. Its name must be the same on every node. Cases of one name stay together.
type Case struct {
	Name string `json:"name"`
	// Group is shared by the cases that must run together and in order, such as a serial group. It is empty for any other.
	Group string `json:"group,omitempty"`
}

// Kind says what an event means, and which of its fields count.
type Kind string

// The kinds.
const (
	// Began names the File, and perhaps the Case, that the Worker now has in hand. If the process dies, that is blamed.
	Began Kind = "began"

	// Found lists a loaded File's selected Cases, in the order in which they would run. Seconds is what loading it took.
	Found Kind = "found"
	// Ask comes after Found, and before each Case of the File starts. With no Case, it may also come earlier. The answer
	// names cases of the file that must not run, perhaps with this one, and adds to earlier answers. They get no event, and are in no report.
	Ask Kind = "ask"

	// Each of these ends a Case of a File. For Failed, Text is the failure's message.
	Passed  Kind = "passed"
	Failed  Kind = "failed"
	Skipped Kind = "skipped"

	// One of these must account for each File of a batch.
	Finished Kind = "finished" // every selected case has ended, if it has any. Seconds includes loading it, but not the application's boot
	Ignored  Kind = "ignored"  // the framework's configuration leaves it out
	Broken   Kind = "broken"   // it failed outside any case, as when it can't be loaded

	// Unlisted names a File that a plain run would have, and that isn't among all the files of the run.
	Unlisted Kind = "unlisted"

	// Next asks for another batch, and so says that this one is done. The answer has its paths, or none when the process is to end.
	Next Kind = "next"
	// OneBatch says that a warm framework will end after this batch. Text says why, as in "pytest-xdist forks workers".
	OneBatch Kind = "one_batch"
	// Halted says that the user's own option, in Text, has ended the run early. The node then takes no more.
	Halted Kind = "halted"
	// Refused says in Text why the framework can't be used, and what to change. The node then takes no more.
	Refused Kind = "refused"
	// Failure makes the job red with Text, while the tests go on.
	Failure Kind = "failure"
	// Clean says, at the process's end, that nothing but cases has failed: no hook, threshold or
	// unhandled error. Without it, a retry of the failed cases can't make the process count as passed.
	Clean Kind = "clean"
	// Warning is Text for the job's log, shown once.
	Warning Kind = "warning"
	// Report names in File a JUnit report that the process writes, so that it is merged with those of the node's other processes.
	Report Kind = "report"
)
