package view

import (
	"strconv"
	"strings"

	"github.com/ebb/ebb/client/api"
	"github.com/ebb/ebb/internal/units"
)

// Transactions is the table of those that have not ended, and that of those which hang.
func Transactions(all api.Transactions) Text {
	t := table("ID\tSTATE\tPRODUCER\tAGE\tTIMEOUT\tPARTITIONS", all.Transactions, func(t api.Transaction) []string {
		return []string{transactionID(t.ID), t.State, number(t.ProducerID), transactionAge(t), seconds(t.TimeoutSeconds), some(t.Partitions)}
	})
	if len(all.Hanging) > 0 {
		t.Section(Linef("These hang: no coordinator will end them, and readers wait. `ebb txn abort --producer N` ends one."))
		t = append(t, hanging(all.Hanging)...)
	}
	return t
}

func hanging(list []api.HangingTransaction) Text {
	return table("TOPIC\tPARTITION\tPRODUCER\tEPOCH\tFIRST OFFSET\tAGE", list, func(h api.HangingTransaction) []string {
		first := ""
		if h.FirstOffset != nil {
			first = number(*h.FirstOffset)
		}
		return []string{h.Topic, number(h.Partition), number(h.ProducerID), number(h.ProducerEpoch), first, seconds(h.AgeSeconds)}
	})
}

// Transaction describes one transactional id.
func Transaction(d api.Transaction) Text {
	t := Linef("Transactional id %s: %s, producer %d at epoch %d, timeout %s, coordinator %d",
		transactionID(d.ID), d.State, d.ProducerID, d.ProducerEpoch, seconds(d.TimeoutSeconds), d.Coordinator)
	if d.AgeSeconds != nil {
		t.Addf("  age: %s", transactionAge(d))
		t.Addf("  partitions: %s", strings.Join(d.Partitions, ", "))
	}
	return t
}

// Abort says what an abort has done.
func Abort(a api.Abort) Text {
	switch d := a.Transaction; {
	case d == nil:
		return append(Linef("Aborted what hung in %s:", units.Count(len(a.Hanging), "partition")), hanging(a.Hanging)...)
	case !a.Aborted:
		return Linef("%s has no open transaction: its state is %s. Nothing has changed.", transactionID(d.ID), d.State)
	case d.State == "PrepareAbort":
		return Linef("Aborted the transaction of %s, and fenced its producer. Not every partition has the marker yet.", transactionID(d.ID))
	default:
		return Linef("Aborted the transaction of %s, and fenced its producer.", transactionID(d.ID))
	}
}

// transactionID quotes an id that could not be typed as it looks.
func transactionID(id string) string {
	quoted := strconv.Quote(id)
	if quoted == `"`+strings.TrimSpace(id)+`"` {
		return id
	}
	return quoted
}

func transactionAge(t api.Transaction) string {
	if t.AgeSeconds == nil {
		return ""
	}
	return seconds(*t.AgeSeconds)
}
