package lines

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ebb/ebb/client"
	"github.com/ebb/ebb/cmd/ebb/internal/view"
)

// Unescape reads the escapes that are hard to type in a shell: \n, \r, \t, \0,
// \xNN and \\.
func Unescape(s string) (string, error) {
	var b strings.Builder
	for rest := s; ; {
		plain, escape, found := strings.Cut(rest, `\`)
		b.WriteString(plain)
		if !found {
			return b.String(), nil
		}
		if after, ok := strings.CutPrefix(escape, "0"); ok {
			escape = "x00" + after
		}
		r, multibyte, tail, err := strconv.UnquoteChar(`\`+escape, 0)
		switch {
		case err != nil:
			return "", fmt.Errorf(`'%s' has an unknown escape: use \n, \r, \t, \0, \xNN, or \\ for a backslash`, s)
		case multibyte:
			b.WriteRune(r)
		default:
			b.WriteByte(byte(r))
		}
		rest = tail
	}
}

// Format writes records after a template with kcat's placeholders.
type Format []piece

// piece is literal text and then a placeholder, or 0 for none.
type piece struct {
	text string
	verb byte
}

// ParseFormat reads a template.
func ParseFormat(template string) (Format, error) {
	var f Format
	for rest := template; rest != ""; {
		plain, after, found := strings.Cut(rest, "%")
		text, err := Unescape(plain)
		if err != nil {
			return nil, err
		}
		if !found {
			return append(f, piece{text: text}), nil
		}
		if after == "" || !strings.Contains("skSKtpoTh%", after[:1]) {
			return nil, fmt.Errorf(
				"'%s' has an unknown placeholder: use %%s %%k %%h %%t %%p %%o %%T %%S %%K, or %%%% for a percent sign", template)
		}
		f = append(f, piece{text, after[0]})
		rest = after[1:]
	}
	return f, nil
}

// Plain is the format of a value and its delimiter, after its key if there is
// a delimiter for that.
func Plain(keyDelimiter, delimiter string) Format {
	if keyDelimiter == "" {
		return Format{{verb: 's'}, {text: delimiter}}
	}
	return Format{{verb: 'k'}, {keyDelimiter, 's'}, {text: delimiter}}
}

// Append formats a record. For a terminal it spells out control characters.
func (f Format) Append(out []byte, r client.Record, terminal bool) []byte {
	for _, p := range f {
		out = append(out, p.text...)
		start := len(out)
		out = appendField(out, p.verb, r)
		if terminal {
			out = append(out[:start], view.SafeExcept(string(out[start:]), "\t\n")...)
		}
	}
	return out
}

func appendField(out []byte, verb byte, r client.Record) []byte {
	switch verb {
	case 's':
		return append(out, r.Value...)
	case 'k':
		return append(out, r.Key...)
	case 'S':
		return appendSize(out, r.Value)
	case 'K':
		return appendSize(out, r.Key)
	case 't':
		return append(out, r.Topic...)
	case 'p':
		return strconv.AppendInt(out, int64(r.Partition), 10)
	case 'o':
		return strconv.AppendInt(out, r.Offset, 10)
	case 'T':
		return strconv.AppendInt(out, r.Time.UnixMilli(), 10)
	case 'h':
		for i, h := range r.Headers {
			if i > 0 {
				out = append(out, ',')
			}
			out = fmt.Appendf(out, "%s=%s", h.Key, h.Value)
		}
	case '%':
		return append(out, '%')
	}
	return out
}

func appendSize(out, data []byte) []byte {
	if data == nil {
		return append(out, "-1"...)
	}
	return strconv.AppendInt(out, int64(len(data)), 10)
}
