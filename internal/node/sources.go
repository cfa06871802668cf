package node

import "tarn/internal/node/sources"

// SourceStatus describes a source to users.
type SourceStatus = sources.Status

// Sources lists the sources. They run on the leader, so only that can say how they fare.
func (n *Node) Sources(caller *Caller) ([]SourceStatus, error) {
	if err := n.Admit(caller, listingSources); err != nil {
		return nil, err
	}
	return n.sources.List(), nil
}
