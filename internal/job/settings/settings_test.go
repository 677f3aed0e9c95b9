package settings

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"gitlab.com/ptb-ci/ptb/internal/run"
	ts "gitlab.com/ptb-ci/ptb/internal/testkit/testserver"
)

func lookupIn(variables map[string]string) func(string) string {
	return func(name string) string { return variables[name] }
}

func TestAllMistakesShowAtOnce(t *testing.T) {
	wrong := map[string]string{
		"PTB_GLOB": "[", "PTB_DIR": "/etc", "PTB_NODE": "3/2", "PTB_POLICY": "fast", "PTB_ON_ERROR": "no", "PTB_ALLOW_EMPTY": "maybe",
		"PTB_FRAMEWORK": "nose", "PTB_FAIL_FAST": "-1", "PTB_SERVER_RETRY": "5", "PTB_ACCEPT_EXIT_CODE": "5,x",
	}
	s, readErr := Read(lookupIn(wrong))
	_, err := s.For(run.Job{Checkout: "/builds/shop"})
	err = errors.Join(readErr, err)
	for name := range wrong {
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s is missing from: %v", name, err)
		}
	}
}

func TestAFlagWinsOverItsVariable(t *testing.T) {
	r := NewReader(Options...)
	for _, pattern := range []string{"a/*", "b/{c,d}"} {
		ts.Check(t, r.SetFlag(globOption, pattern))
	}
	ts.Check(t, r.SetFlag(urlOption, "https://flag.example.com"))
	if err := r.SetFlag(urlOption, "https://again.example.com"); err == nil {
		t.Error("a flag that takes one value took two")
	}
	s := ts.Must(r.Finish(lookupIn(map[string]string{"PTB_GLOB": "[", "PTB_LIST": "items", "PTB_URL": "https://variable.example.com", "PTB_REPLAY": " Failed\r\n"})))(t)
	if !slices.Equal(s.Selection.Glob, []string{"a/*", "b/{c,d}"}) || s.Selection.List != "" || s.URL != "https://flag.example.com" || !s.ReplayFailed {
		t.Errorf("got %+v", s)
	}
}
