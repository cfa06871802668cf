package main

import (
	"tarn/serve"
	"tarn/serve/flight"
)

type flightFlags struct {
	Addr string `name:"flight-addr" env:"TARN_FLIGHT_ADDR" placeholder:"HOST:PORT" help:"Serve Arrow Flight SQL here too, such as 127.0.0.1:32010."`
}

func (f *flightFlags) door(config serve.Config, http *serve.Server) *door {
	return &door{name: "flight", flag: "--flight-addr", addr: f.Addr, open: func() doorServer {
		return flight.New(flight.Config{
			Tokens: config.Access.Tokens, TLS: config.TLS, MaxBodyBytes: config.MaxBodyBytes, MaxLoadBytes: config.MaxLoadBytes,
			Memory: config.Memory, Bodies: http.Bodies(), Forward: http.Forward, Version: config.Version, Logger: config.Logger,
		})
	}}
}
