package lines

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/ebb/ebb/client"
)

func readAll(s Syntax, in io.Reader) (records []client.Record, err error) {
	err = s.Read(in, func(r client.Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

func show(records []client.Record) string {
	format, _ := ParseFormat("%K:%k %S:%s|")
	var out []byte
	for _, r := range records {
		out = format.Append(out, r, false)
	}
	return string(out)
}

func TestRead(t *testing.T) {
	const ab = "-1: 1:a|-1: 1:b|"
	for name, c := range map[string]struct {
		syntax   Syntax
		in, want string
	}{
		"plain":           {Syntax{}, "a\nb\n", ab},
		"no last newline": {Syntax{}, "a\nb", ab},
		"CRLF":            {Syntax{}, "a\r\n\r\nb\r\n", ab},
		"empty lines":     {Syntax{}, "\n\na\n\nb\n\n", ab},
		"BOM":             {Syntax{}, "\ufeffa\nb\n", ab},
		"UTF-16":          {Syntax{}, "\xff\xfea\x00\r\x00\n\x00b\x00", ab},
		"nothing":         {Syntax{}, "", ""},
		"spaces stay":     {Syntax{}, " a \n \n", "-1: 3: a |-1: 1: |"},
		"not UTF-8":       {Syntax{}, "caf\xe9\n", "-1: 4:caf\xe9|"},
		"keep empty":      {Syntax{KeepEmpty: true}, "a\r\n\r\n\n", "-1: 1:a|-1: 0:|-1: 0:|"},
		"keys":            {Syntax{KeyDelimiter: ":"}, "k:v:w\nv\n:v\nk:\n", "1:k 3:v:w|-1: 1:v|0: 1:v|1:k 0:|"},
		"nulls":           {Syntax{KeyDelimiter: ":", EmptyAsNull: true}, ":v\nk:\r\n", "-1: 1:v|1:k -1:|"},
		"bytes as is":     {Syntax{Delimiter: "--"}, "\xff\xfea\r\n--b-", "-1: 5:\xff\xfea\r\n|-1: 2:b-|"},
		"JSON":            {Syntax{JSON: true}, "{\"value\":\"a\"}\r\n \n{\"key\":\"\",\"value\":null}", "-1: 1:a|0: -1:|"},
	} {
		for _, in := range []io.Reader{strings.NewReader(c.in), iotest.OneByteReader(strings.NewReader(c.in))} {
			if got, err := readAll(c.syntax, in); err != nil || show(got) != c.want {
				t.Errorf("%s: got %q, %v; want %q", name, show(got), err, c.want)
			}
		}
	}
}

func TestReadLongLine(t *testing.T) {
	long := strings.Repeat("x", 5<<20)
	got, err := readAll(Syntax{}, strings.NewReader("a\n"+long+"\r\nb"))
	if err != nil || len(got) != 3 || string(got[1].Value) != long || string(got[2].Value) != "b" {
		t.Errorf("got %d records, %v", len(got), err)
	}
}

func TestLineCutShortIsNoRecord(t *testing.T) {
	broken := errors.New("broken")
	got, err := readAll(Syntax{}, io.MultiReader(strings.NewReader("whole\nhal"), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || show(got) != "-1: 5:whole|" {
		t.Errorf("got %q, %v", show(got), err)
	}
}

func TestShortLineIsSentAtOnce(t *testing.T) {
	rest, sent := strings.NewReader("b\n"), errors.New("sent")
	err := Syntax{}.Read(io.MultiReader(strings.NewReader("a\n"), rest), func(client.Record) error { return sent })
	if !errors.Is(err, sent) || rest.Len() == 0 {
		t.Errorf("the first line waited for the second: %v", err)
	}
}

func TestBadJSON(t *testing.T) {
	for line, cause := range map[string]string{
		`hello`:                      "invalid character",
		`{"key":"k"}`:                `"value" is missing`,
		`{"vaule":"v"}`:              `unknown field "vaule"`,
		`{"value":{"a":1}}`:          "string or null",
		`[1]`:                        "a record cannot be a JSON array",
		`{"value":"a"}{"value":"b"}`: "more after",
		`{"value":"!","value_encoding":"base64"}`: "base64",
		`{"value":"00","value_encoding":"hex"}`:   `"hex"`,
		`{"value":"v","headers":[{"key":"k"}]}`:   "header 1",
		`{"value":"v","timestamp":"today"}`:       "timestamp cannot be",
		"{\"value\":\"caf\xe9\"}":                 "not UTF-8",
	} {
		got, err := readAll(Syntax{JSON: true}, strings.NewReader("{\"value\":\"ok\"}\n\n"+line))
		if len(got) != 1 || !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), cause) || !strings.HasPrefix(err.Error(), "line 3:") {
			t.Errorf("%s: got %d records, %v; want an error on line 3 about %s", line, len(got), err, cause)
		}
	}
}

func TestJSONRoundTrips(t *testing.T) {
	text := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	data := rapid.OneOf(rapid.Just[[]byte](nil), text, rapid.SliceOf(rapid.Byte()))
	rapid.Check(t, func(t *rapid.T) {
		want := client.Record{
			Key: data.Draw(t, "key"), Value: data.Draw(t, "value"), Partition: rapid.Int32Min(0).Draw(t, "partition"),
			Time: time.UnixMilli(rapid.Int64Range(-1, 1<<50).Draw(t, "time")),
		}
		for range rapid.IntRange(0, 3).Draw(t, "headers") {
			want.Headers = append(want.Headers, client.Header{Key: string(data.Draw(t, "name")), Value: data.Draw(t, "header")})
		}
		var line bytes.Buffer
		if err := WriteJSON(&line, want); err != nil {
			t.Fatal(err)
		}
		got, err := readAll(Syntax{JSON: true}, &line)
		if diff := cmp.Diff([]client.Record{want}, got); err != nil || diff != "" {
			t.Fatal(err, diff)
		}
	})
}

func TestFormat(t *testing.T) {
	r := client.Record{
		Topic: "t", Partition: 2, Offset: 7, Time: time.UnixMilli(99), Value: []byte("a\tb\x1b[2J\xff"),
		Headers: []client.Header{{Key: "h", Value: []byte("1")}, {Key: "i"}},
	}
	format, err := ParseFormat(`%t/%p@%o %T %K %h 100%% \x41\0\\%s\n`)
	if err != nil {
		t.Fatal(err)
	}
	const prefix = "t/2@7 99 -1 h=1,i= 100% A\x00\\"
	if got := string(format.Append(nil, r, false)); got != prefix+"a\tb\x1b[2J\xff\n" {
		t.Errorf("to a pipe: %q", got)
	}
	if got := string(format.Append(nil, r, true)); got != prefix+"a\tb\\x1b[2J\\xff\n" {
		t.Errorf("to a terminal: %q", got)
	}
	for _, bad := range []string{"%", "%z", `\q`, `a\`} {
		if _, err := ParseFormat(bad); err == nil {
			t.Errorf("ParseFormat(%q) gave no error", bad)
		}
	}
}
