package flight

import (
	"cmp"
	"encoding/base64"
	"strings"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/metadata"

	"tarn/internal/base/fault"
	"tarn/internal/node/access"
)

var (
	errNoToken = fault.New(fault.Unauthenticated, fault.StateNoToken,
		"the token is missing or wrong; send the header authorization: Bearer <token>, or give the token as the password")
	errTenant = fault.New(fault.Unauthenticated, fault.StateNoToken,
		"the token is not one of this server's; a tenant's JWT can only call endpoints, over HTTP")
)

func identify(keyring *access.Keyring, headers metadata.MD) (access.Principal, error) {
	token := []byte(tokenIn(headers))
	switch principal := keyring.Identify(token); {
	case principal.Has(access.Reader):
		return principal, nil
	case access.IsJWT(token):
		return principal, errTenant
	default:
		return principal, errNoToken
	}
}

// tokenIn returns a bearer token, or the password of basic authentication, whatever its user.
func tokenIn(headers metadata.MD) string {
	scheme, value, _ := strings.Cut(cmp.Or(headers.Get("authorization")...), " ")
	switch value = strings.TrimSpace(value); strings.ToLower(scheme) {
	case "bearer":
		return value
	case "basic":
		// Go's client leaves the padding out.
		pair, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(value, "="))
		_, password, _ := strings.Cut(string(pair), ":")
		return password
	}
	return ""
}

// Handshake gives the password back as the bearer token, so there is no session, and any node takes it.
func (service) Handshake(stream pb.FlightService_HandshakeServer) error {
	c := callOf(stream.Context())
	token := c.server.keyring.Load().SecretOf(c.caller.Principal)
	return stream.SendHeader(metadata.Pairs("authorization", "Bearer "+cmp.Or(token, "none")))
}
