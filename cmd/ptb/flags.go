package main

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"gitlab.com/ptb-ci/ptb/internal/job/settings"
)

// optionFlag passes a flag's values straight to the reader of the job's settings, which also reads the variables that the flags stand for.
type optionFlag struct {
	reader *settings.Reader
	option *settings.Option
}

func (f optionFlag) Set(value string) error { return f.reader.SetFlag(f.option, value) }
func (optionFlag) String() string           { return "" }
func (f optionFlag) IsBoolFlag() bool       { return f.option.Argument == "" }

// jobFlagHelp shows such a flag in the help.
type jobFlagHelp struct {
	*cli.GenericFlag
	option *settings.Option
}

func (f jobFlagHelp) String() string {
	o := f.option
	return fmt.Sprintf("%s\t%s [$%s]", strings.TrimSpace("--"+o.Flag+" "+o.Argument), strings.ReplaceAll(o.Meaning, "`", ""), o.Variable)
}

func flagsOf(reader *settings.Reader) (flags []cli.Flag) {
	for _, o := range reader.Options() {
		if o.Flag != "" {
			flags = append(flags, jobFlagHelp{&cli.GenericFlag{Name: o.Flag, Value: optionFlag{reader, o}}, o})
		}
	}
	return flags
}

// words is a flag that may be repeated. Unlike the library's, it doesn't split a value at its commas.
type words []string

func (w *words) Set(word string) error { *w = append(*w, word); return nil }
func (w *words) String() string        { return strings.Join(*w, " ") }
