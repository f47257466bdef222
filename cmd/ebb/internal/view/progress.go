package view

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/ebb/ebb/client/api"
)

// Frame is one look at work in progress.
type Frame struct {
	// Topic says what is going on. A change of it is news.
	Topic string
	// Figures, for a log, and Block, for a terminal, say how far it has got.
	Figures string
	Block   Text
	// Problems are shown under Label.
	Label    string
	Problems []api.Problem
}

func (f Frame) problems() Text { return Problems(f.Label, f.Problems).indented() }

// gist is the part of a frame that is news when it changes.
func (f Frame) gist() Text {
	steady := slices.Clone(f.Problems)
	for i, p := range steady {
		steady[i].Message = cmp.Or(p.Gist, p.Message)
	}
	return append(Text{f.Topic}, Problems(f.Label, steady)...)
}

// Progress shows frames: as a block that is redrawn on a terminal, and
// otherwise as a line when there is news and now and then between.
type Progress struct {
	out io.Writer
	// size is nil unless out is a terminal that can move its cursor.
	size func() (columns, rows int)

	mu sync.Mutex
	// drawn is how many rows the block on the screen has.
	drawn int
	// gist is that of the frame that was logged last.
	gist          Text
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

// Show displays a frame. It takes the lock.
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
	for _, line := range slices.Concat(Linef("%s", f.Topic), f.Block.indented(), f.problems()) {
		for part := range slices.Chunk([]rune(line), columns-1) {
			block = append(block, string(part))
		}
	}
	block = block[:min(len(block), rows-1)]
	fmt.Fprint(p.out, p.erase()+strings.Join(block, "\n")+"\n")
	p.drawn = len(block)
}

// log writes a line if there is news, or if it is time for the figures again. It needs the lock.
func (p *Progress) log(f Frame, now time.Time) {
	// A drain of seconds gets a few lines, and one of hours does not flood its log.
	interval := min(max(now.Sub(p.began)/5, 2*time.Second), time.Minute)
	gist := f.gist()
	news := !slices.Equal(gist, p.gist)
	figuresDue := f.Figures != "" && now.Sub(p.logged) >= interval
	if !news && !figuresDue {
		return
	}
	t := Linef("%s %s%s", now.Format(time.TimeOnly), f.Topic, choose(f.Figures == "", "", ", "+f.Figures))
	if news {
		t = append(t, f.problems()...)
	}
	_ = t.Print(p.out) // The work goes on without its display.
	p.gist = gist
	p.logged = now
}

// erase returns what takes the block off the screen, and forgets the block. It needs the lock.
func (p *Progress) erase() string {
	drawn := p.drawn
	p.drawn = 0
	if drawn == 0 {
		return ""
	}
	return fmt.Sprintf("\r\x1b[%dA\x1b[J", drawn)
}

// Clear takes the block off the screen. It takes the lock.
func (p *Progress) Clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprint(p.out, p.erase())
}

// Above returns a writer to the same screen whose text no redraw will erase. It does not need the lock.
func (p *Progress) Above(w io.Writer) io.Writer { return above{p, w} }

type above struct {
	progress *Progress
	w        io.Writer
}

// Write takes the lock of the Progress.
func (a above) Write(text []byte) (int, error) {
	a.progress.mu.Lock()
	defer a.progress.mu.Unlock()
	fmt.Fprint(a.progress.out, a.progress.erase())
	return a.w.Write(text)
}
