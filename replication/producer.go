package replication

// KnowsProducer reports whether the log can tell that a producer's batch is out of order.
func (p *Partition) KnowsProducer(id int64) bool { return p.log.KnowsProducer(id) }
