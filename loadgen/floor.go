package loadgen

import (
	"bytes"
	"fmt"
	"net"

	"github.com/valyala/fasthttp"
)

// floorBody is the row of a typical key among two million.
var floorBody = row{key: 1_234_567}.appendAnswer(nil)

// ServeFloor answers every request on the listener with the same row, until the listener closes.
// It is the least that a server built on fasthttp can do, and belongs in a process of its own.
func ServeFloor(listener net.Listener) error {
	server := fasthttp.Server{
		Handler: func(ctx *fasthttp.RequestCtx) {
			ctx.SetContentType("application/json")
			ctx.SetBody(floorBody)
		},
		// A header that the measured server may leave out must not slow the floor.
		NoDefaultServerHeader: true,
		NoDefaultDate:         true,
	}
	return server.Serve(listener)
}

// floorProbe sends another probe's requests to the floor.
type floorProbe struct {
	makeRequest func(*request)
}

func newFloorProbe(p probe) probe {
	if r, ok := p.(rehearser); ok {
		return floorProbe{r.rehearse}
	}
	return floorProbe{p.next}
}

func (p floorProbe) next(req *request) { p.makeRequest(req) }

func (floorProbe) check(ans *answer, _, _ instant) error {
	if !bytes.Equal(ans.body, floorBody) {
		return fmt.Errorf("wrong answer from the floor: want %s", floorBody)
	}
	return nil
}
