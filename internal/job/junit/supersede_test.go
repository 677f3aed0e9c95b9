package junit

import (
	"strings"
	"testing"
)

func TestARetrysCasesTakeThePlaceOfTheirEarlierResults(t *testing.T) {
	const earlier = `<testsuites><testsuite tests="6" failures="2" errors="1" skipped="1">` +
		`<testcase name="twin"/><testcase name="twin"><failure>first</failure></testcase>` +
		`<testcase name="torn"><failure/></testcase><testcase name="torn"><error/></testcase>` +
		`<testcase name="dependant"><skipped/></testcase><testcase name="good"/></testsuite></testsuites>`
	const later = `<testsuite><testcase name="twin" time="2"/><testcase name="torn"><failure>again</failure></testcase>` +
		`<testcase name="dependant"/><testcase name="good"><skipped/></testcase><testcase name="new"/></testsuite>`
	const want = `<testsuites><testsuite tests="5" failures="1" errors="0" skipped="0">` +
		`<testcase name="twin"></testcase><testcase name="twin" time="2"></testcase>` +
		`<testcase name="torn"><failure>again</failure></testcase>` +
		`<testcase name="dependant"></testcase><testcase name="good"></testcase></testsuite>` +
		`<testsuite name="cases that first ran in a retry"><testcase name="new"></testcase></testsuite></testsuites>`

	retry, err := ReadRetry(strings.NewReader(later))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := retry.Plan(strings.NewReader(earlier))
	if err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	if err := plan.Apply(strings.NewReader(earlier), &got); err != nil || !strings.HasSuffix(got.String(), want) {
		t.Errorf("got %s, %v", &got, err)
	}
	if _, err := retry.Plan(strings.NewReader(earlier[:100])); err == nil {
		t.Error("a report that is cut off must be left as it is")
	}
}
