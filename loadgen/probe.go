package loadgen

import (
	"bytes"
	"fmt"
)

// A probe makes the requests of one client and judges their answers. Its methods run in turn
// on one goroutine, and do not allocate unless an answer is wrong.
type probe interface {
	// next appends the next request to the empty req.
	next(req *request)
	// check judges the answer, whose status is 200, to the latest request.
	check(ans *answer, sentAt, answeredAt instant) error
}

// An auditor is a probe with checks that must wait until every write's commit is known.
type auditor interface {
	// audit judges the answers since the last audit. It runs between slices (L4).
	audit() error
}

// A rehearser is a probe whose next changes the model, which a request to the floor must not do.
type rehearser interface {
	// rehearse appends a request like those of next, and leaves the model alone.
	rehearse(req *request)
}

// A rereader is a probe that writes, and can show afterwards that its last write took effect.
type rereader interface {
	reread() probe
}

// A refusable is a probe whose check also takes some answers with a status other than 200.
type refusable interface {
	expects(status int64) bool
}

func expectsStatus(p probe, status int64) bool {
	r, ok := p.(refusable)
	return ok && r.expects(status)
}

func checkBody(ans *answer, want []byte) error {
	if !bytes.Equal(ans.body, want) {
		return fmt.Errorf("wrong answer: want %s", excerpt(want))
	}
	return nil
}

// checkPath makes sure that a workload measures the path through the server that it is named for.
func checkPath(ans *answer, want string) error {
	if string(ans.cache) != want {
		return fmt.Errorf("wrong path: want Tarn-Cache: %s", want)
	}
	return nil
}
