package view

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

// Frame is one look at work in progress.
type Frame struct {
	// Topic says what is going on. A change of it is news.
	Topic string
	// Figures, for a log, and Block, for a terminal, say how far it has got.
	Figures  string
	Block    Text
	Problems Text
}

// Progress shows frames: as a block that is redrawn on a terminal, and
// otherwise as a line when there is news and now and then between.
type Progress struct {
	out io.Writer
	// size is nil unless out is a terminal that can move its cursor.
	size func() (columns, rows int)

	mu            sync.Mutex
	drawn         int
	news          string
	began, logged time.Time
}

// NewProgress returns a display on out.
func NewProgress(out io.Writer) *Progress {
	p := &Progress{out: out, began: time.Now()}
	if fd, ok := Terminal(out); ok && os.Getenv("TERM") != "dumb" {
		p.size = func() (int, int) {
			if columns, rows, err := term.GetSize(fd); err == nil && columns > 1 && rows > 1 {
				return columns, rows
			}
			return 80, 24
		}
	}
	return p
}

// Show displays a frame.
func (p *Progress) Show(f Frame) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.size == nil {
		p.log(f, time.Now())
		return
	}
	columns, rows := p.size()
	// Lines are wrapped here and the block fits the screen, because the way
	// back to its top is counted in rows.
	var block Text
	for _, line := range slices.Concat(Linef("%s", f.Topic), f.Block.indented(), f.Problems.indented()) {
		for part := range slices.Chunk([]rune(line), columns-1) {
			block = append(block, string(part))
		}
	}
	block = block[:min(len(block), rows-1)]
	fmt.Fprint(p.out, p.erase()+strings.Join(block, "\n")+"\n")
	p.drawn = len(block)
}

// figure matches what changes in a problem's text while the problem stays the same.
var figure = regexp.MustCompile(`[0-9.]+ ?(%|[KMGT]?i?B\b)|([0-9.]+(ms|µs|[smhd]))+\b`)

func (p *Progress) log(f Frame, now time.Time) {
	// A drain of seconds gets a few lines, and one of hours does not flood its log.
	interval := min(max(now.Sub(p.began)/5, 2*time.Second), time.Minute)
	news := f.Topic + figure.ReplaceAllString(strings.Join(f.Problems, "\n"), "")
	if news == p.news && (f.Figures == "" || now.Sub(p.logged) < interval) {
		return
	}
	t := Linef("%s %s%s", now.Format(time.TimeOnly), f.Topic, choose(f.Figures == "", "", ", "+f.Figures))
	if news != p.news {
		t = append(t, f.Problems.indented()...)
	}
	_ = t.Print(p.out) // work goes on without its display
	p.news, p.logged = news, now
}

func (p *Progress) erase() string {
	drawn := p.drawn
	p.drawn = 0
	if drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", drawn)
}

// Clear takes the block off the screen.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.out, p.erase())
}

// Above returns a writer to the same screen whose text no redraw will erase.
func (p *Progress) Above(w io.Writer) io.Writer { return above{p, w} }

type above struct {
	progress *Progress
	w        io.Writer
}

func (a above) Write(text []byte) (int, error) {
	a.progress.mu.Lock()
	defer a.progress.mu.Unlock()
	fmt.Fprint(a.progress.out, a.progress.erase())
	return a.w.Write(text)
}
