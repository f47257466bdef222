// Package view writes the API's documents for people to read. Whatever came
// from the network or from a user passes through Safe on its way out.
package view

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/ebb/ebb/client/api"
)

// maxNamed is how many partitions or clients a line names before it counts the rest.
const maxNamed = 8

// Safe spells out whatever a terminal would obey or hide: control characters,
// marks that reverse the direction of text, and bytes that are not UTF-8.
func Safe(s string) string { return SafeExcept(s, "") }

// SafeExcept is Safe, but lets the characters in keep through.
func SafeExcept(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		hidden := !unicode.IsGraphic(r) && !strings.ContainsRune(keep, r)
		if invalid || hidden {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

// Terminal returns the descriptor of a stream that is a terminal.
func Terminal[Stream any](stream Stream) (fd int, ok bool) {
	f, ok := any(stream).(*os.File)
	if !ok {
		return 0, false
	}
	return int(f.Fd()), term.IsTerminal(int(f.Fd()))
}

// JSON writes one document on one line. It escapes what Safe would, of which
// encoding/json leaves the characters above ASCII alone.
func JSON[Doc any](w io.Writer, doc Doc) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	hidden := func(r rune) bool { return r > '~' && !unicode.IsGraphic(r) }
	var line []byte
	rest := encoded.Bytes()
	for i := bytes.IndexFunc(rest, hidden); i >= 0; i = bytes.IndexFunc(rest, hidden) {
		r, size := utf8.DecodeRune(rest[i:])
		line = append(line, rest[:i]...)
		for _, unit := range utf16.AppendRune(nil, r) {
			line = fmt.Appendf(line, `\u%04x`, unit)
		}
		rest = rest[i+size:]
	}
	_, err := w.Write(append(line, rest...))
	return err
}

// Text is lines of output, each of them safe.
type Text []string

// Linef makes a text of one line.
func Linef(format string, args ...any) Text { return Text{Safe(fmt.Sprintf(format, args...))} }

// Addf appends a line.
func (t *Text) Addf(format string, args ...any) { *t = append(*t, Linef(format, args...)...) }

// Section appends more text after an empty line.
func (t *Text) Section(more Text) {
	if len(*t) > 0 && len(more) > 0 {
		*t = append(*t, "")
	}
	*t = append(*t, more...)
}

// Print writes the lines.
func (t Text) Print(w io.Writer) error {
	if len(t) == 0 {
		return nil
	}
	_, err := io.WriteString(w, strings.Join(t, "\n")+"\n")
	return err
}

func (t Text) indented() Text {
	out := make(Text, len(t))
	for i, line := range t {
		out[i] = "  " + line
	}
	return out
}

// table aligns a row of cells for each item under the heads, which tabs set apart.
func table[Item any](heads string, items []Item, cells func(Item) []string) Text {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, heads)
	for _, item := range items {
		row := cells(item)
		for i, cell := range row {
			row[i] = Safe(cell)
			if cell == "" {
				row[i] = "-"
			}
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush() // a strings.Builder cannot fail
	return strings.Split(strings.TrimSuffix(b.String(), "\n"), "\n")
}

// Problems lists problems with their remedies, each under the given label.
func Problems(label string, problems []api.Problem) Text {
	var t Text
	for _, p := range problems {
		t.Addf("%s (%s): %s", label, p.Code, p.Message)
		if len(p.Partitions) > 0 {
			t.Addf("  partitions: %s", some(p.Partitions))
		}
		if p.Since != "" {
			t.Addf("  since: %s", p.Since)
		}
		if p.Remedy != "" {
			t.Addf("  remedy: %s", p.Remedy)
		}
	}
	return t
}

func some(names []string) string {
	if len(names) <= maxNamed {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamed], ", "), len(names)-maxNamed)
}

// number writes n, or nothing for the -1 that means unknown.
func number[N int | int32 | int64](n N) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}

func numbers(ns []int32) string {
	words := make([]string, len(ns))
	for i, n := range ns {
		words[i] = number(n)
	}
	return strings.Join(words, ",")
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}
