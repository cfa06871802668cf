package pgwire

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
)

// What a connection's first message can start with, besides a version of the protocol.
const (
	cancelCode = 80877102
	tlsCode    = 80877103
	gssCode    = 80877104

	maxStartupBytes = 10_000
)

// start takes a connection up to its first ReadyForQuery.
func (c *session) start() error {
	defer time.AfterFunc(stallLimit, func() { _ = c.socket.Close() }).Stop()
	body, err := c.negotiate()
	if err != nil {
		return err
	}
	parameters, err := c.readParameters(body)
	_, encrypted := c.conn.(*tls.Conn)
	switch c.engine = c.server.engine.Load(); {
	case err != nil:
		return err
	case c.access.tls != nil && !encrypted:
		return fault.New(fault.Unauthenticated, fault.StateNoToken, "this server takes only TLS connections; set sslmode=require or stricter")
	case c.surplus:
		return fault.New(fault.Overloaded, "53300", "too many connections: the limit is %d", maxConnections)
	case c.engine == nil:
		return fault.New(fault.Unavailable, fault.StateUnavailable, "the server is still recovering its data; try again shortly")
	}
	if c.user = parameters["user"]; c.user == "" {
		return fault.New(fault.Unauthenticated, fault.StateNoToken, "the start-up message has no user name; any will do")
	}
	c.database = cmp.Or(parameters["database"], c.user)
	if err := c.authenticate(); err != nil {
		return err
	}
	c.send(&pgproto3.AuthenticationOk{})
	if err := c.applyStartup(parameters); err != nil {
		return err
	}
	c.reportSettings()
	c.send(&pgproto3.BackendKeyData{ProcessID: c.id, SecretKey: c.secret[:]})
	c.ready()
	return nil
}

// negotiate answers the requests that can come before the start-up message, and returns that.
func (c *session) negotiate() ([]byte, error) {
	for asked := map[uint32]bool{}; ; {
		body, err := c.receiveBody(maxStartupBytes)
		if err != nil {
			return nil, err
		} else if len(body) < 4 {
			return nil, violation("the start-up message is too short")
		}
		code := binary.BigEndian.Uint32(body)
		switch {
		case code == cancelCode:
			var request pgproto3.CancelRequest
			if request.Decode(body) == nil {
				c.server.cancel(request.ProcessID, request.SecretKey)
			}
			return nil, errGone
		case code != tlsCode && code != gssCode:
			return body, nil
		case asked[code]:
			return nil, violation("encryption was asked for twice")
		case code == gssCode || c.access.tls == nil:
			c.out = append(c.out, 'N')
			c.flush()
		case c.in.Buffered() > 0:
			// These bytes would pass for encrypted ones.
			return nil, violation("unencrypted data came after the request for TLS")
		default:
			c.out = append(c.out, 'S')
			c.flush()
			c.conn = tls.Server(c.conn, c.access.tls)
		}
		asked[code] = true
	}
}

// readParameters tells a client that asks for more than version 3.0 to do without.
func (c *session) readParameters(body []byte) (map[string]string, error) {
	major, minor := binary.BigEndian.Uint16(body), binary.BigEndian.Uint16(body[2:])
	if major != 3 {
		return nil, fault.Unsupported("unsupported frontend protocol %d.%d: the server speaks 3.0", major, minor)
	}
	var startup pgproto3.StartupMessage
	if !utf8.Valid(body[4:]) || startup.Decode(append([]byte{0, 3, 0, 0}, bytes.Clone(body[4:])...)) != nil {
		return nil, violation("the start-up message is malformed, or is not UTF-8")
	}
	var extensions []string
	for name := range startup.Parameters {
		if strings.HasPrefix(name, "_pq_.") {
			extensions = append(extensions, name)
			delete(startup.Parameters, name)
		}
	}
	if minor > 0 || extensions != nil {
		// PostgreSQL sends the whole version here, and libpq expects that.
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: extensions})
	}
	return startup.Parameters, nil
}

// applyStartup makes the start-up message's settings the ones that RESET goes back to.
func (c *session) applyStartup(parameters map[string]string) error {
	c.settings = c.defaultSettings()
	given, err := readOptions(parameters["options"])
	if err != nil {
		return err
	}
	for name, value := range parameters {
		if name != "user" && name != "database" && name != "options" {
			given = append(given, [2]string{name, value})
		}
	}
	for _, pair := range given {
		if c.settings, err = c.settings.with(c, pair[0], pair[1]); err != nil {
			return err
		}
	}
	c.initial = c.settings
	return nil
}

// readOptions reads "-c name=value --name=value", where a backslash keeps a space in a word.
func readOptions(options string) (pairs [][2]string, err error) {
	words := strings.FieldsFunc(strings.NewReplacer(`\\`, `\`, `\ `, "\x00").Replace(options), func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
	for i := 0; i < len(words); i++ {
		word := words[i]
		if word == "-c" && i+1 < len(words) {
			i++
			word += words[i]
		}
		name, value, assigns := strings.Cut(strings.ReplaceAll(word, "\x00", " "), "=")
		if !assigns || !strings.HasPrefix(name, "-c") && !strings.HasPrefix(name, "--") {
			return nil, fault.Bad(fault.StateSyntax, "options: %q is not understood; write -c name=value", fault.Excerpt(word))
		}
		pairs = append(pairs, [2]string{strings.ReplaceAll(name[2:], "-", "_"), value})
	}
	return pairs, nil
}
