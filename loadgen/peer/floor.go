package peer

import (
	"bytes"
	"fmt"
	"net"

	"github.com/valyala/fasthttp"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

// floorBody is the row of a typical key among two million.
var floorBody = kv.Row{Key: 1_234_567}.AppendAnswer(nil)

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
type floorProbe func(*drive.Request)

// A rehearser is a probe whose Next changes the model, which a request to the floor must not do.
type rehearser interface {
	// Rehearse appends a request like those of Next, and leaves the model alone.
	Rehearse(req *drive.Request)
}

// ForFloor turns probes into ones that send the same requests to the floor.
func ForFloor(probes []drive.Probe) []drive.Probe {
	for i, p := range probes {
		probes[i] = floorProbe(p.Next)
		if r, ok := p.(rehearser); ok {
			probes[i] = floorProbe(r.Rehearse)
		}
	}
	return probes
}

func (p floorProbe) Next(req *drive.Request) { p(req) }

func (floorProbe) Check(ans *drive.Answer) error {
	if !bytes.Equal(ans.Body, floorBody) {
		return fmt.Errorf("wrong answer from the floor: want %s", floorBody)
	}
	return nil
}
