package source

import (
	"crypto/x509"
	"errors"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"tarn/internal/base/fault"
)

// address matches what a server may say of itself or its client: an IP address, or a name with a port.
var address = regexp.MustCompile(`\b\d{1,3}(\.\d{1,3}){3}(:\d+)?\b|\[?\b([[:xdigit:]]*:){2,7}[[:xdigit:]]+(\]:\d+)?|\b[A-Za-z][\w.-]*:\d{2,5}\b`)

// Cause words a client library's error without an address (O3). Libraries add those as they wrap, so it has only the
// innermost error.
func Cause(err error) string {
	for {
		var inner error
		switch err := err.(type) { //nolint:errorlint // Each layer is looked at in turn.
		case *net.DNSError:
			return "the host's name cannot be resolved"
		case *net.AddrError:
			return err.Err
		case x509.HostnameError:
			return "the server's certificate is for another host"
		case interface{ Unwrap() []error }:
			// The last attempt has come furthest.
			if all := err.Unwrap(); len(all) > 0 {
				inner = all[len(all)-1]
			}
		default:
			inner = errors.Unwrap(err)
		}
		if inner == nil {
			return address.ReplaceAllString(err.Error(), "(address)")
		}
		err = inner
	}
}

// Interrupted turns a client library's error into one after which a source tries again. It leaves tarn's own as they are.
func Interrupted(doing string, err error) error {
	if _, isOwn := errors.AsType[*fault.Error](err); isOwn || err == nil {
		return err
	}
	return fault.New(fault.Unavailable, fault.StateUnavailable, "cannot %s: %s", doing, Cause(err))
}

// CheckOptions refuses an option that is not among the known ones.
func CheckOptions(options map[string]string, known ...string) error {
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(known, name) {
			return fault.Unsupported("the option %q is not supported for this source; there are %s", fault.Excerpt(name), strings.Join(known, ", "))
		}
	}
	return nil
}
