package framework

// FolderVariable tells an adapter where its folder is, which holds the three files below.
const FolderVariable = "PTB_ADAPTER"

// The files of that folder.
const (
	StartFile   = "start.json" // a Start
	EventsPipe  = "events"     // the adapter writes an Event on each line
	AnswersPipe = "answers"    // after the event Next, it reads one line: a JSON list of paths, which is empty when the node is done
)

// Start is what an adapter knows when its process starts. The paths are those of File.Path.
type Start struct {
	Files     []string `json:"files"`
	All       []string `json:"all"`
	UsualGlob bool     `json:"usual_glob"`
	Label     string   `json:"label"`
}

// Event is one thing that a framework has done.
type Event struct {
	Kind    Kind    `json:"event"`
	File    string  `json:"file,omitempty"` // a path or a name of the batch. A path may have its links resolved.
	Case    string  `json:"case,omitempty"`
	Seconds float64 `json:"seconds,omitempty"`
	Text    string  `json:"text,omitempty"`
	Untimed bool    `json:"untimed,omitempty"` // Seconds says nothing of the file, as when its result came from a cache
}

// Kind says what an event means, and which of its fields count.
type Kind string

// The kinds.
const (
	// Began names the File, and perhaps the Case, that is now in hand. If the process dies, that is blamed.
	Began Kind = "began"

	// Each of these ends a Case of a File.
	Passed  Kind = "passed"
	Failed  Kind = "failed"
	Skipped Kind = "skipped"

	// One of these must account for each File of a batch.
	Finished Kind = "finished" // every selected case has ended, if it has any. Seconds includes loading it, but not the application's boot
	Ignored  Kind = "ignored"  // the framework's configuration leaves it out
	Broken   Kind = "broken"   // it failed outside any case, as when it can't be loaded

	// Next asks for another batch, and so says that this one is done.
	Next Kind = "next"
	// OneBatch says that a warm framework will end after this batch. Text says why, as in "pytest-xdist forks workers".
	OneBatch Kind = "one_batch"
	// Halted says that the user's own option, in Text, has ended the run early. The node then takes no more.
	Halted Kind = "halted"
	// Refused says in Text why the framework can't be used, and what to change. The node then takes no more.
	Refused Kind = "refused"
	// Failure makes the job red with Text, while the tests go on.
	Failure Kind = "failure"
	// Warning is Text for the job's log, shown once.
	Warning Kind = "warning"
	// Report names in File a JUnit report that the process writes, so that it is merged with those of the node's other processes.
	Report Kind = "report"
)
