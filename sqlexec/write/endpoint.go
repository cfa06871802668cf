package write

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// maxEndpoints bounds the metrics, and the record of a change, which has them all.
const maxEndpoints = 1000

// endpointName can stand in a path, and as the name of an event.
var endpointName = regexp.MustCompile(fmt.Sprintf(`^[A-Za-z_][A-Za-z0-9_-]{0,%d}$`, schema.MaxEndpointName-1))

func (d *ddl) defineEndpoint() error {
	old := d.catalog.Endpoint(d.name)
	endpoints := slices.DeleteFunc(slices.Clone(d.catalog.Endpoints), func(each *schema.Endpoint) bool { return each == old })
	switch drops := d.verb() == sqltext.Drop; {
	case d.verb() == sqltext.Alter:
		return fault.Unsupported("ALTER ENDPOINT is not supported; use CREATE OR REPLACE ENDPOINT")
	case drops && d.rest < d.Statement.Len():
		return fault.Bad(fault.StateSyntax, "syntax error: write DROP ENDPOINT [IF EXISTS] name")
	case d.ifPossible && drops == (old == nil):
		return nil
	case drops && old == nil:
		return fault.Bad(fault.StateUndefinedObject, "endpoint %q does not exist; GET /q lists those that do", fault.Excerpt(d.name))
	case drops:
	case old != nil && !d.orReplace:
		return fault.Bad(fault.StateDuplicateObject, "endpoint %q already exists; use CREATE OR REPLACE ENDPOINT", old.Name)
	case len(endpoints) >= maxEndpoints:
		return fault.Bad(fault.StateLimit, "there can be %d endpoints", maxEndpoints)
	default:
		added, err := d.readEndpoint()
		if err != nil {
			return err
		}
		endpoints = append(endpoints, added)
	}
	d.definition.after = d.catalog.WithEndpoints(schema.NewDraft(), endpoints)
	return nil
}

func (d *ddl) readEndpoint() (*schema.Endpoint, error) {
	if !endpointName.MatchString(d.name) {
		return nil, fault.Bad(fault.StateBadStatement, "an endpoint's name has up to %d letters, digits, _ and -, and starts with a letter or _", schema.MaxEndpointName)
	} else if name := schema.Fold(d.name); name == "error" || name == "open" {
		return nil, fault.Bad(fault.StateBadStatement, "an endpoint cannot be called %s, since a live stream has such an event of its own", name)
	}
	s, at := d.Statement, d.rest
	var options sqltext.Statement
	if s.Is(at, "WITH", "(") {
		options, at = s.Slice(at+2, s.Closing(at+1)), s.Closing(at+1)+1
	}
	query := s.From(at + 1)
	if verb, _ := query.Verb(); !s.Is(at, "AS") || query.Len() == 0 || verb != sqltext.Query {
		return nil, fault.Bad(fault.StateSyntax, "syntax error: write CREATE ENDPOINT name [WITH (options)] AS query, and a name with - in double quotes")
	}
	endpoint := &schema.Endpoint{Name: d.name, Query: query.String()}
	if err := setEndpointOptions(endpoint, options, slices.Collect(maps.Values(analyze.ParamNames(query)))); err != nil {
		return nil, err
	}
	_, err := d.analyzer.Endpoint(d.ctx, d.catalog, endpoint)
	return endpoint, err
}

func setEndpointOptions(endpoint *schema.Endpoint, list sqltext.Statement, params []string) error {
	var given []string
	unused := slices.Clone(params)
	// take lets each parameter be named once.
	take := func(name string) (string, error) {
		name = schema.Fold(strings.TrimPrefix(name, "$"))
		isNamed := func(param string) bool { return param == name }
		if !slices.ContainsFunc(params, isNamed) {
			return "", fault.Bad(fault.StateBadParameter, "the query has no parameter $%s", fault.Excerpt(name))
		} else if !slices.ContainsFunc(unused, isNamed) {
			return "", fault.Bad(fault.StateBadParameter, "$%s is named twice; a claim is never optional", name)
		}
		unused = slices.DeleteFunc(unused, isNamed)
		return name, nil
	}
	for _, option := range list.Split(",") {
		name, value, isSound := option.Option(false)
		if !isSound || slices.Contains(given, name) {
			return fault.Bad(fault.StateSyntax, "syntax error in the option %s: give each once, as name='value'", fault.Excerpt(option.String()))
		}
		given = append(given, name)
		var err error
		switch name {
		case "claims":
			endpoint.Claims, err = readClaims(value, take)
		case "optional":
			endpoint.Optional, err = readOptional(value, take)
		case "stale_ms":
			endpoint.StaleMs, err = readCount(value, 0)
		case "rps":
			endpoint.RPS, err = readCount(value, 1)
		default:
			return fault.Unsupported("the endpoint option %q is not supported; there are claims, optional, stale_ms and rps", fault.Excerpt(name))
		}
		if err != nil {
			return fmt.Errorf("option %s: %w", name, err)
		}
	}
	return nil
}

func readClaims(list string, take func(string) (string, error)) (claims []schema.Claim, err error) {
	for item := range strings.SplitSeq(list, ",") {
		name, path, hasPath := strings.Cut(item, ":")
		if name, path = strings.TrimSpace(name), strings.TrimSpace(path); !hasPath {
			path = strings.TrimPrefix(name, "$")
		} else if path == "" {
			return nil, fault.Bad(fault.StateBadParameter, "%q has no path after its colon", fault.Excerpt(item))
		}
		if name, err = take(name); err != nil {
			return nil, err
		}
		claims = append(claims, schema.Claim{Param: name, Path: path})
	}
	return claims, nil
}

func readOptional(list string, take func(string) (string, error)) (names []string, err error) {
	for name := range strings.SplitSeq(list, ",") {
		if name, err = take(strings.TrimSpace(name)); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

func readCount(text string, least uint64) (uint32, error) {
	count, err := strconv.ParseUint(text, 10, 31)
	if err != nil || count < least {
		return 0, fault.Bad(fault.StateBadParameter, "%q is not a whole number from %d to %d", fault.Excerpt(text), least, 1<<31-1)
	}
	return uint32(count), nil
}
