package metadata

import "github.com/ebb/ebb/internal/ids"

// FinishRestore opens restored topics to clients. It opens all at once, since a transaction may span them.
type FinishRestore struct {
	Topics []ids.Topic `json:"topics"`
}

func (x *tx) finishRestore(c FinishRestore) *Error {
	for _, id := range c.Topics {
		if x.TopicByID(id) == nil {
			return Errorf(Conflict, "a topic was deleted while it was being restored; run the restore again")
		}
		t := x.editTopic(id)
		t.Restoring = ""
		// Replicas look at a topic only when its partitions or its settings have changed.
		t.Config = new(*t.Config)
	}
	return nil
}
