// Package drive sends requests and times them. A crowd of clients, each with a probe, runs for a short
// time, a slice. The sides of a comparison take turns at slices, so that a noisy machine slows all alike.
package drive

// A Probe makes the requests of one client and judges their answers. Its methods run in turn
// on one goroutine, and do not allocate unless an answer is wrong.
type Probe interface {
	// Next appends the next request to the empty req.
	Next(req *Request)
	// Check judges the answer, whose status is 200, to the latest request.
	Check(ans *Answer) error
}

// Probes returns one probe of a model for each of n clients.
func Probes[M any](n int, newProbe func(M) Probe, model M) (probes []Probe) {
	for range n {
		probes = append(probes, newProbe(model))
	}
	return probes
}

// An auditor is a probe with checks that must wait until every write's commit is known.
type auditor interface {
	// Audit judges the answers since the last audit. It runs between slices (L4).
	Audit() error
}

func audit(probes []Probe) error {
	for _, p := range probes {
		if a, ok := p.(auditor); ok {
			if err := a.Audit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// A rereader is a probe that writes, and can show afterwards that its last write took effect.
type rereader interface {
	Reread() Probe
}

// expectsStatus asks a probe whose Check also takes some answers with a status other than 200.
func expectsStatus(p Probe, status int64) bool {
	r, ok := p.(interface{ Expects(status int64) bool })
	return ok && r.Expects(status)
}
