package storage

// KnowsProducer reports whether CheckProducer has a sequence to hold a producer to. It takes the log's lock.
func (l *Log) KnowsProducer(id int64) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return !l.closed && l.producers.Knows(id)
}
