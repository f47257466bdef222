package placement

// Load is what a node carries.
type Load struct {
	Replicas, Leaders int
	Bytes, Traffic    int64
}

// Loads has an entry for each of the cluster's nodes.
func (c Cluster) Loads() []Load {
	var loads []Load
	for _, n := range newLayout(c, nil).nodes {
		bytes := n.disk.load - n.replicas*EmptyWeight
		loads = append(loads, Load{Replicas: int(n.replicas), Leaders: int(n.leaders), Bytes: bytes, Traffic: n.traffic.load})
	}
	return loads
}
