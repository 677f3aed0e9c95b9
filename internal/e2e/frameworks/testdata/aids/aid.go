package aid

import (
	"os"
	"time"
)

func Saw(name string) { appendLine(os.Getenv("SEEN"), name) }

func Note(text string) { appendLine(os.Getenv("SEEN")+".notes", text) }

func appendLine(path, line string) {
	if file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err == nil {
		file.WriteString(line + "\n")
		file.Close()
	}
}

func First(name string) bool { return os.Mkdir(os.Getenv("MARKS")+"/"+name, 0o755) == nil }

func Gate(name string) {
	First("at-" + name)
	for {
		if _, err := os.Stat(os.Getenv("MARKS") + "/open-" + name); err == nil {
			return
		}
		time.Sleep(20 * time.Millisecond)
	}
}
