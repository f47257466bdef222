package checker

import (
	"maps"
	"testing"
)

// books is a ledger with one transactor, and a reader of a plain lane and of a compacted one.
type books struct {
	*Ledger
	writer *Transactor
	view   *View
	ends   map[Lane]int64
}

// posted is a record as the broker has it.
type posted struct {
	lane   Lane
	offset int64
	key    string
	id     ID
}

// transact writes an offset, a plain record and a value of the only key, and takes the steps that end the transaction.
func (b *books) transact(steps ...func(*Transaction)) (plain, keyed posted) {
	t := b.writer.Begin()
	t.AddOffset()
	plain, keyed = b.post(t, Lane{"plain", 0}, ""), b.post(t, Lane{"compacted", 0}, "key")
	for _, step := range steps {
		step(t)
	}
	return plain, keyed
}

func (b *books) post(t *Transaction, lane Lane, key string) posted {
	p := posted{lane, b.ends[lane], key, t.Add(lane, key)}
	t.Acknowledged(p.id, p.offset)
	b.ends[lane] += 2 // The marker takes an offset too.
	return p
}

func (b *books) commit() (plain, keyed posted) {
	return b.transact((*Transaction).Committing, (*Transaction).Committed)
}

func (b *books) abort() (plain, keyed posted) { return b.transact((*Transaction).Aborted) }

// doubt ends as a producer does whose commit has failed: it gives the transaction up.
func (b *books) doubt() (plain, keyed posted) {
	return b.transact((*Transaction).Committing, (*Transaction).Aborted)
}

func (b *books) read(records ...posted) {
	for _, p := range records {
		value := make([]byte, MinValueSize)
		Value{ID: p.id}.Encode(value)
		b.view.Read(p.lane, p.offset, p.key, value)
	}
}

func TestHistoriesOfTransactions(t *testing.T) {
	type faults = map[Kind]int64
	for name, c := range map[string]struct {
		history func(*books)
		want    faults
	}{
		"a commit, an abort and a doubt of each outcome": {func(b *books) {
			b.read(b.commit())
			b.abort()
			b.writer.Fetched(1)
			b.read(b.doubt())
			b.doubt()
			b.writer.Fetched(3)
		}, nil},
		"a committed value is compacted away": {func(b *books) {
			plain, _ := b.commit()
			b.read(plain)
			b.read(b.doubt())
		}, nil},
		"an aborted transaction is read": {func(b *books) { b.read(b.abort()) }, faults{DirtyRead: 2}},
		"a transaction is read before its commit": {func(b *books) {
			b.read(b.transact())
			b.writer.transactions[0].Committing()
			b.writer.transactions[0].Committed()
		}, faults{DirtyRead: 2}},
		"a commit is lost": {func(b *books) { b.commit() }, faults{Lost: 2}},
		"one replica lacks a commit": {func(b *books) {
			b.read(b.commit())
			b.NewView("another", Lane{"plain", 0})
		}, faults{Lost: 1}},
		"an aborted value replaces a committed one": {func(b *books) {
			plain, _ := b.commit()
			b.abort()
			b.read(plain)
		}, faults{Lost: 1}},
		"half of a doubt is read": {func(b *books) {
			plain, _ := b.doubt()
			b.read(plain)
		}, faults{Torn: 1}},
		"a doubt has its offset and no records": {func(b *books) {
			b.doubt()
			b.writer.Fetched(1)
		}, faults{Torn: 2}},
		"a doubt has its records and no offset": {func(b *books) {
			plain, keyed := b.doubt()
			b.writer.Fetched(-1)
			b.read(plain, keyed)
		}, faults{Torn: 1}},
		"an aborted offset is fetched": {func(b *books) {
			b.abort()
			b.writer.Fetched(1)
		}, faults{DirtyRead: 1}},
		"a committed offset is lost": {func(b *books) {
			b.read(b.commit())
			b.read(b.commit())
			b.writer.Fetched(1)
		}, faults{Lost: 1}},
		"a stranger's offset": {func(b *books) { b.writer.Fetched(7) }, faults{Corrupt: 1}},
		"a zombie commits": {func(b *books) {
			b.transact((*Transaction).Aborted, (*Transaction).Committing, (*Transaction).Committed)
		}, faults{Unfenced: 1}},
		"a record is written twice": {func(b *books) {
			plain, keyed := b.commit()
			b.read(plain, keyed, posted{plain.lane, 1, "", plain.id})
		}, faults{Duplicated: 1}},
		"a reader goes back": {func(b *books) {
			plain, keyed := b.commit()
			b.read(plain, keyed, plain)
		}, faults{WentBack: 1}},
		"records that nobody wrote there": {func(b *books) {
			plain, keyed := b.commit()
			b.read(plain, keyed, posted{plain.lane, 1, "", 9}, posted{plain.lane, 2, "key", keyed.id}, posted{keyed.lane, 1, "other", keyed.id})
		}, faults{Corrupt: 3}},
	} {
		l := NewLedger()
		c.history(&books{l, l.NewTransactor("writer"), l.NewView("reader", Lane{"plain", 0}, Lane{"compacted", 0}), map[Lane]int64{}})
		if report := l.Report(); !maps.Equal(report.Faults, c.want) {
			t.Errorf("%s: got %v, want %v: %q", name, report.Faults, c.want, report.Examples)
		}
		showsAtOnce := len(c.want) > 0 && c.want[Lost]+c.want[Torn] == 0
		if err := l.Err(); (err != nil) != showsAtOnce {
			t.Errorf("%s: before the report, the error is %v", name, err)
		}
	}
}
