package storage

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"github.com/ebb/ebb/storage/internal/segment"
)

// packer makes the spills that go to packs, as many as have gathered, with one write and one sync for each pack.
// One goroutine uses it, so a pack has one writer. Its methods must be called without a log's lock.
type packer struct{ engine *Engine }

func (pk *packer) run() {
	e := pk.engine
	for {
		select {
		case <-e.ctx.Done():
			return
		case <-e.packSpills.ready:
		}
		var writers errgroup.Group
		writers.SetLimit(spillers)
		for p, spills := range pk.gather() {
			writers.Go(func() error {
				pk.write(p, spills)
				return nil
			})
		}
		_ = writers.Wait() // Each spill has been told its own outcome.
	}
}

// gather begins the spills of the logs that are queued.
func (pk *packer) gather() map[*pack][]*spill {
	e := pk.engine
	byPack := map[*pack][]*spill{}
	for range e.packSpills.len() {
		l, _ := e.packSpills.pop()
		sp := l.spiller.take(e.packSpills, func(open *file) *file { return e.packs.choose(open, l.layout.tail.since) })
		if sp != nil {
			byPack[sp.file.pack] = append(byPack[sp.file.pack], sp)
		}
	}
	return byPack
}

// write does the spills of one pack, and ends them.
func (pk *packer) write(p *pack, spills []*spill) {
	e := pk.engine
	var all []segment.Content
	counts := make([]int, len(spills))
	unread := make([]error, len(spills))
	for i, sp := range spills {
		var contents []segment.Content
		contents, unread[i] = sp.contents()
		counts[i] = len(contents)
		all = append(all, contents...)
	}
	tables, err := pk.append(p, all)
	for i, sp := range spills {
		var own []segment.Table
		if err == nil {
			own, tables = tables[:counts[i]], tables[counts[i]:]
		}
		sp.log.spiller.end(sp, own, cmp.Or(err, unread[i]))
		if size, last := e.packs.release(p); last {
			e.unlinks.push(removal{id: p.id, size: size})
		}
	}
}

// append adds tables to a pack, and closes it if that has filled it or has failed.
func (pk *packer) append(p *pack, contents []segment.Content) ([]segment.Table, error) {
	if len(contents) == 0 {
		return nil, nil
	}
	e := pk.engine
	tables, err := e.files.Append(p.id, p.size.Load(), segment.Packed, contents)
	if err != nil {
		p.closed.Store(true)
		return nil, err
	}
	size := tables[len(tables)-1].End()
	e.packs.grow(p, size)
	for _, t := range tables {
		p.batchBytes.Add(t.Bytes)
	}
	if size >= min(e.limits.pack.size, e.Usage().Capacity/16) {
		p.closed.Store(true)
	}
	return tables, nil
}
