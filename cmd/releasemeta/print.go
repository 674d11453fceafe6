package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"golang.org/x/term"

	"github.com/releasemeta/releasemeta/internal/printable"
)

// printJSON escapes the controls that encoding/json leaves in, since a terminal may act on them.
func printJSON[T any](w io.Writer, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	var out strings.Builder
	for _, r := range string(data) {
		if r == '\n' || unicode.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err = fmt.Fprintln(w, out.String())
	return err
}

// orEmpty keeps a list from being printed as null.
func orEmpty[T any](list []T) []T { return append([]T{}, list...) }

// printRawJSON prints a document's own bytes, so that they keep their digest. A terminal gets it escaped.
func printRawJSON(w io.Writer, raw json.RawMessage) error {
	if isTerminal(w) {
		return printJSON(w, raw)
	}
	_, err := w.Write(raw)
	return err
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// report is text for people, in aligned columns. Its cells may come from a registry.
type report struct{ rows strings.Builder }

func (r *report) row(cells ...string) {
	for len(cells) > 0 && cells[len(cells)-1] == "" {
		cells = cells[:len(cells)-1]
	}
	for i, cell := range cells {
		if i > 0 {
			r.rows.WriteByte('\t')
		}
		r.rows.WriteString(printable.Text(cell))
	}
	r.rows.WriteByte('\n')
}

// field adds a row, unless the value is empty.
func (r *report) field(name, value string) {
	if value != "" {
		r.row(name+":", value)
	}
}

func (r *report) section(title string) {
	r.row()
	r.row(title + ":")
}

func (r *report) print(w io.Writer) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(columns, r.rows.String()); err != nil {
		return err
	}
	return columns.Flush()
}

// printResult prints a command's result in the format that -o asks for.
func printResult[T any](a *app, asJSON T, asText *report) error {
	if a.wantsJSON() {
		return printJSON(a.stdout, asJSON)
	}
	return asText.print(a.stdout)
}

func linesOf(lines ...string) *report {
	var out report
	for _, line := range lines {
		out.row(line)
	}
	return &out
}

// maxListRows bounds each list in the text, which must fit on one screen.
const maxListRows = 6

func firstRows(texts []string) []string {
	if rest := len(texts) - maxListRows; rest > 1 {
		return append(texts[:maxListRows:maxListRows], fmt.Sprintf("and %d more, which -o json lists", rest))
	}
	return texts
}

func (r *report) someFields(name string, values []string) {
	for _, value := range firstRows(values) {
		r.field(name, value)
	}
}

func (r *report) someRows(label string, texts []string) {
	for _, text := range firstRows(texts) {
		r.row(label + " " + text)
	}
}
