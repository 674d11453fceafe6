package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/releasemeta/releasemeta/internal/printable"
	"github.com/releasemeta/releasemeta/upgrade"
)

// Status is the verdict.
type Status string

const (
	// Ready means that nothing was found that would stop it. There may be warnings.
	Ready Status = "ready"
	// Blocked means that something would stop it, or that it would break something that works.
	Blocked Status = "blocked"
	// Unknown means that a place that had to be asked gave no answer.
	Unknown Status = "unknown"
)

// Severity is what a finding means for the verdict.
type Severity string

// The severities, from the gravest down.
const (
	Blocking  Severity = "blocked"
	Undecided Severity = "unknown"
	Warning   Severity = "warning"
)

var severities = []Severity{Blocking, Undecided, Warning}

// Topic is one of the things that are checked.
type Topic string

// The topics, in the order of a report.
const (
	ClusterTopic    Topic = "cluster"
	PathTopic       Topic = "path"
	ReleasesTopic   Topic = "releases"
	SignaturesTopic Topic = "signatures"
	RunningTopic    Topic = "running"
	OperatorsTopic  Topic = "operators"
)

var topics = []Topic{ClusterTopic, PathTopic, ReleasesTopic, SignaturesTopic, RunningTopic, OperatorsTopic}

// Report is the result of [Check]. Its texts are safe to print.
type Report struct {
	// Path starts with the cluster's version. For an install it has only the target, and it is empty if there is none.
	Path []upgrade.Step
	// Checked says for each topic what was looked at, or why nothing was.
	Checked []Summary
	// Findings are sorted by severity, the gravest first, and then by topic.
	Findings []Finding
	// Steps are what to do, in order, once nothing blocks and the objects have been applied.
	Steps []Step
}

// Summary is about one topic. Severity is that of its gravest finding, or empty.
type Summary struct {
	Topic    Topic
	Severity Severity
	Text     string
}

// Finding is something that is wrong, or that could not be judged.
type Finding struct {
	Topic    Topic
	Severity Severity
	// Subject is such as a version, or an operator's namespace and name. Advice may be empty.
	Subject, Message, Advice string
}

// Step is something to do. Command, if there is one, is quoted for a POSIX shell.
type Step struct{ Text, Command string }

// Status is Blocked if any finding is blocking, Unknown if any is undecided, and otherwise Ready.
func (r *Report) Status() Status {
	status := Ready
	for _, f := range r.Findings {
		switch f.Severity {
		case Blocking:
			return Blocked
		case Undecided:
			status = Unknown
		}
	}
	return status
}

// findings collects a report from checks that run at once.
type findings struct {
	mu      sync.Mutex
	all     []Finding
	checked map[Topic]string
}

func (f *findings) add(topic Topic, severity Severity, subject, message, advice string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.all = append(f.all, Finding{topic, severity, printable.Short(subject), printable.Text(message), printable.Text(advice)})
}

func (f *findings) summarize(topic Topic, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checked[topic] = printable.Text(fmt.Sprintf(format, args...))
}

func (f *findings) fill(r *Report) {
	r.Findings = slices.SortedFunc(slices.Values(f.all), func(a, b Finding) int {
		return cmp.Or(slices.Index(severities, a.Severity)-slices.Index(severities, b.Severity), slices.Index(topics, a.Topic)-slices.Index(topics, b.Topic),
			cmp.Compare(a.Subject, b.Subject), cmp.Compare(a.Message, b.Message))
	})
	said := map[Finding]bool{}
	r.Findings = slices.DeleteFunc(r.Findings, func(found Finding) (isRepeated bool) {
		found.Topic = "" // It stays under the first.
		isRepeated, said[found] = said[found], true
		return isRepeated
	})
	for _, topic := range topics {
		summary := Summary{Topic: topic, Text: f.checked[topic]}
		if i := slices.IndexFunc(r.Findings, func(found Finding) bool { return found.Topic == topic }); i >= 0 {
			summary.Severity = r.Findings[i].Severity
		}
		if summary.Text != "" {
			r.Checked = append(r.Checked, summary)
		}
	}
}
