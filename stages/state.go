package stages

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/sirupsen/logrus"

	"gitlab.com/ptb-ci/ptb/executor"
)

// statePath is a file that lasts from one stage to the next, out of the job's reach.
func (d *Driver) statePath(name string) string { return filepath.Join(d.job.StateDir, "ptb-"+name) }

// A stage's output is the job's log, except in cleanup. So unless the admin has
// named a file, the admin's log waits in the state until then.
func (d *Driver) adminLogPath() string { return cmp.Or(d.config.LogFile, d.statePath("log")) }

func newAdminLog(path string, job *executor.Job) *logrus.Entry {
	log := logrus.New()
	log.SetOutput(appender(path))
	return log.WithFields(logrus.Fields{"job": job.ID, "project": job.Project})
}

// appender opens its file for each entry, since most calls log nothing.
type appender string

func (a appender) Write(entry []byte) (int, error) {
	file, err := os.OpenFile(string(a), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(entry)
	return n, errors.Join(err, file.Close())
}

// flushState passes the admin's log to the runner, and removes the state.
func (d *Driver) flushState() error {
	if entries, err := os.ReadFile(d.statePath("log")); err == nil {
		_, _ = os.Stderr.Write(entries)
	}
	files, err := os.ReadDir(d.job.StateDir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), "ptb-") && !file.IsDir() {
			err = errors.Join(err, os.Remove(filepath.Join(d.job.StateDir, file.Name())))
		}
	}
	return err
}
