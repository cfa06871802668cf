package iceberg

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/catalog/rest"
	"github.com/apache/iceberg-go/table"
	"github.com/aws/aws-sdk-go-v2/aws"

	"tarn/internal/base/fault"
)

// CatalogSchemes start the URL of a REST catalog.
var CatalogSchemes = []string{"iceberg+http", "iceberg+https"}

// catalogTimeout keeps a catalog that does not answer from holding one of the few slots for refreshes.
const catalogTimeout = 30 * time.Second

// Catalog is a REST catalog, which says what a table's current metadata is. It is safe for concurrent use.
type Catalog struct {
	address string
	options []rest.Option

	mu     sync.Mutex
	client *rest.Catalog
}

// OpenCatalog checks a URL. It does not connect yet, and no error repeats the URL, which may have a secret.
func OpenCatalog(text string) (*Catalog, error) {
	address, err := url.Parse(strings.TrimPrefix(text, "iceberg+"))
	if err != nil || address.Host == "" || address.User != nil {
		return nil, errors.New("write a catalog as iceberg+https://HOST/PATH, with ?token=… or ?credential=ID:SECRET if it needs one")
	}
	// A # would make the rest of a secret part of the address, which errors show.
	settings, err := url.ParseQuery(address.RawQuery)
	if err != nil || strings.Contains(text, "#") {
		return nil, errors.New("the URL's parameters are not percent-encoded")
	}
	address.RawQuery = ""
	c, origins := &Catalog{address: address.String()}, onlyOrigins{originOfURL(address)}
	plain := map[string]func(string) rest.Option{
		"warehouse": rest.WithWarehouseLocation, "token": rest.WithOAuthToken, "credential": rest.WithCredential, "scope": rest.WithScope,
	}
	for name := range settings {
		if option := plain[name]; option != nil {
			c.options = append(c.options, option(settings.Get(name)))
			continue
		} else if name != "oauth2-server-uri" {
			return nil, errors.New("a catalog's parameters are warehouse, token, credential, scope and oauth2-server-uri")
		}
		server, err := url.Parse(settings.Get(name))
		if err != nil || server.Host == "" {
			return nil, errors.New("oauth2-server-uri is not a URL")
		}
		c.options, origins = append(c.options, rest.WithAuthURI(server)), append(origins, originOfURL(server))
	}
	c.options = append(c.options, rest.WithCustomTransport(origins), rest.WithAwsConfig(aws.Config{Credentials: noSigning{}}))
	return c, nil
}

// noSigning stands in for the server's AWS credentials, which the library would use if a catalog's own settings asked for that.
type noSigning struct{}

func (noSigning) Retrieve(context.Context) (aws.Credentials, error) {
	return aws.Credentials{}, errors.New("it wants requests that are signed for AWS, which is not supported")
}

// onlyOrigins sends requests only where the operator has said, whatever a redirect or a catalog's own settings name.
type onlyOrigins []string

func originOfURL(address *url.URL) string {
	host := strings.TrimSuffix(address.Host, map[string]string{"http": ":80", "https": ":443"}[address.Scheme])
	return address.Scheme + "://" + strings.ToLower(host)
}

func (o onlyOrigins) RoundTrip(request *http.Request) (*http.Response, error) {
	if origin := originOfURL(request.URL); !slices.Contains(o, origin) {
		return nil, fmt.Errorf("it sends tarn on to %s, which --connection does not name", origin)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func (c *Catalog) connect(ctx context.Context) (_ *rest.Catalog, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		c.client, err = rest.NewCatalog(ctx, "tarn", c.address, c.options...)
	}
	return c.client, err
}

// loadTable signs in again, once, if the catalog no longer knows the token that it gave, as after its restart.
func (c *Catalog) loadTable(ctx context.Context, name []string) (loaded *table.Table, err error) {
	for range 2 {
		var client *rest.Catalog
		if client, err = c.connect(ctx); err != nil {
			return nil, err
		}
		loaded, err = client.LoadTable(ctx, name)
		if !errors.Is(err, rest.ErrUnauthorized) && !errors.Is(err, rest.ErrAuthorizationExpired) {
			break
		}
		c.mu.Lock()
		c.client = nil
		c.mu.Unlock()
	}
	return loaded, err
}

// Load returns a table's metadata, and the path of the file that has it. name is a namespace's parts, and then the table's.
func (c *Catalog) Load(ctx context.Context, name []string) (_ *Metadata, path string, err error) {
	if len(name) < 2 || slices.ContainsFunc(name, func(part string) bool { return strings.Trim(part, ".") == "" }) {
		return nil, "", fault.Bad(fault.StateBadParameter, "path: write a catalog's table as iceberg://CONNECTION/NAMESPACE/TABLE")
	}
	defer blame("the catalog's answer", &err)
	ctx, cancel := context.WithTimeout(ctx, catalogTimeout)
	defer cancel()
	loaded, err := c.loadTable(ctx, name)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return nil, "", badData("the catalog has no table %q", fault.Excerpt(strings.Join(name, ".")))
	} else if err != nil {
		return nil, "", catalogError(err)
	}
	return &Metadata{loaded.Metadata()}, loaded.MetadataLocation(), nil
}

func catalogError(err error) error {
	if errors.Is(err, rest.ErrUnauthorized) || errors.Is(err, rest.ErrForbidden) || errors.Is(err, rest.ErrOAuthError) {
		return badData("the catalog refuses the token or credential in --connection: %w", err)
	}
	return fault.New(fault.Unavailable, fault.StateUnavailable, "ask the Iceberg catalog: %w", err)
}
