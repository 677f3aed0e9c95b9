package gotest

import (
	"go/parser"
	"go/token"
	"testing"
)

func TestARetryKeepsWhatTheJobsRunSaysOfSubtests(t *testing.T) {
	for own, want := range map[string]string{
		"":                      "^(TestA|TestB_c)$",
		"Test/fast":             "^(TestA|TestB_c)$/fast",
		"A/x/y|B c/(p|q)|Other": "^(TestA)$/x/y|^(TestB_c)$/(p|q)",
		`(A|/)/[|(]\||[/B]`:     `^(TestA)$/[|(]\||^(TestB_c)$`,
		"Other":                 "^$",
		"*":                     "*",
	} {
		if got := narrowRun(own, []string{"TestA", "TestB_c"}); got != want {
			t.Errorf("-run %q became %q, want %q", own, got, want)
		}
	}
}

func TestATestMainThatGoesOnAfterItsTestsIsRecognized(t *testing.T) {
	for body, want := range map[string]bool{
		"setUp(); os.Exit(m.Run())":               false,
		"m.Run()":                                 false,
		"defer check(); m.Run()":                  true,
		"code := m.Run(); check(); os.Exit(code)": true,
		"goleak.VerifyTestMain(m)":                true,
		"os.Exit(check(m.Run()))":                 true,
	} {
		file, err := parser.ParseFile(token.NewFileSet(), "", "package p; func TestMain(m *testing.M) {"+body+"}", 0)
		if err != nil {
			t.Fatal(err)
		}
		if got := goesOnAfterTests(file.Decls[0]); got != want {
			t.Errorf("%s: got %v", body, got)
		}
	}
}
