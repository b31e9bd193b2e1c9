package platformtest

import (
	"encoding/xml"
	"fmt"
	"strings"
	"time"
)

// Result is the outcome of one case. It has passed if Failure and Skipped are empty.
type Result struct {
	Suite, Case      string
	Time             time.Duration
	Failure, Skipped string
}

// String returns the result as it is printed.
func (r Result) String() string {
	switch {
	case r.Failure != "":
		return fmt.Sprintf("FAIL  %s: %s (%.1fs)\n      %s", r.Suite, r.Case, r.Time.Seconds(), strings.ReplaceAll(r.Failure, "\n", "\n      "))
	case r.Skipped != "":
		return fmt.Sprintf("skip  %s: %s (%s)", r.Suite, r.Case, r.Skipped)
	}
	return fmt.Sprintf("ok    %s: %s (%.1fs)", r.Suite, r.Case, r.Time.Seconds())
}

// Results are in the order in which the cases ran.
type Results []Result

// Count returns how many cases had each outcome.
func (all Results) Count() (passed, failed, skipped int) {
	for _, r := range all {
		switch {
		case r.Failure != "":
			failed++
		case r.Skipped != "":
			skipped++
		default:
			passed++
		}
	}
	return passed, failed, skipped
}

type junitSuite struct {
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Skipped  int         `xml:"skipped,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    string        `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Skipped *junitMessage `xml:"skipped"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func messageOf(text string) *junitMessage {
	if text == "" {
		return nil
	}
	first, _, _ := strings.Cut(text, "\n")
	return &junitMessage{Message: first, Text: text}
}

// JUnit returns the results as one test suite of a given name, in which each cluster's cases are a class.
func (all Results) JUnit(name string) ([]byte, error) {
	suite := junitSuite{Name: name, Tests: len(all)}
	_, suite.Failures, suite.Skipped = all.Count()
	for _, r := range all {
		suite.Cases = append(suite.Cases, junitCase{
			Class: r.Suite, Name: r.Case, Time: fmt.Sprintf("%.3f", r.Time.Seconds()), Failure: messageOf(r.Failure), Skipped: messageOf(r.Skipped),
		})
	}
	text, err := xml.MarshalIndent(struct {
		XMLName xml.Name   `xml:"testsuites"`
		Suite   junitSuite `xml:"testsuite"`
	}{Suite: suite}, "", "  ")
	return fmt.Appendf(nil, "%s%s\n", xml.Header, text), err
}
