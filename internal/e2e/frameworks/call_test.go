package frameworks

import (
	"flag"
	"io"
	"math"
	"strconv"

	"github.com/rogpeppe/go-internal/testscript"
)

// call is one line of a scenario. A mistake in the line ends the scenario, even after a !.
type call struct {
	*testscript.TestScript
	flags *flag.FlagSet
	args  []string
}

func newCall(script *testscript.TestScript, args []string) call {
	flags := flag.NewFlagSet("", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return call{script, flags, args}
}

// action is a command that can't be negated.
func action(do func(call)) command {
	return func(script *testscript.TestScript, negated bool, args []string) {
		if negated {
			script.Fatalf("only a check can follow a !")
		}
		do(newCall(script, args))
	}
}

// check is a command that returns what it found to be wrong.
func check(verify func(call) error) command {
	return func(script *testscript.TestScript, negated bool, args []string) {
		switch err := verify(newCall(script, args)); {
		case !negated:
			script.Check(err)
		case err == nil:
			script.Fatalf("the check passed")
		}
	}
}

// many is no limit on a command's arguments.
const many = math.MaxInt

// parse sets the flags that the command has defined, and returns the other arguments.
// A command with no flags may have arguments that start with a dash.
func (c call) parse(least, most int) []string {
	args, hasFlags := c.args, false
	c.flags.VisitAll(func(*flag.Flag) { hasFlags = true })
	if hasFlags {
		c.Check(c.flags.Parse(args))
		args = c.flags.Args()
	}
	if len(args) < least || len(args) > most {
		c.Fatalf("the command can't have %d arguments; see doc.go", len(args))
	}
	return args
}

// variables defines the flag -var, which may be repeated.
func (c call) variables() *[]string {
	var all []string
	c.flags.Func("var", "", func(variable string) error {
		all = append(all, variable)
		return nil
	})
	return &all
}

func (c call) integer(text string) int {
	n, err := strconv.Atoi(text)
	c.Check(err)
	return n
}

func (c call) seconds(text string) float64 {
	seconds, err := strconv.ParseFloat(text, 64)
	c.Check(err)
	return seconds
}

// print adds to the command's stdout, which replaces that of the command before it.
func (c call) print(text string) {
	_, err := io.WriteString(c.Stdout(), text)
	c.Check(err)
}
