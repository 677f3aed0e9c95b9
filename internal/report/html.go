package report

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"

	"gitlab.com/ptb-ci/ptb/internal/human"
)

//go:embed page.html
var page string

// HTML writes one page that needs no script and no other file.
func (r Report) HTML(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"seconds": human.Seconds,
		"count":   human.Count,
		"percent": func(part, whole float64) string { return fmt.Sprintf("%.2f", min(100, 100*part/max(whole, 1e-9))) },
		"times":   func(a, b float64) float64 { return a * b },
		"minus":   func(a, b float64) float64 { return a - b },
		"even":    func(p Point) float64 { return p.Busy / float64(p.Nodes) },
		"tallest": func(points []Point) (seconds float64) {
			for _, p := range points {
				seconds = max(seconds, p.Seconds)
			}
			return seconds
		},
	}).Parse(page)
	if err != nil {
		return err
	}
	return t.Execute(w, r)
}

// Second is true of every other batch, which gets another shade.
func (b Batch) Second() bool { return b.Number%2 == 0 }
