package serve_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/jackc/pgx/v5"

	"tarn/internal/node/access"
	"tarn/internal/testkit/tarntest"
	"tarn/serve/pgwire"
	"tarn/sqlexec"
)

var secret = []byte(strings.Repeat("s", 32))

func withTenants(c *tarntest.Config) {
	c.Serve.Access.Tokens = access.Tokens{ReadToken: "read\nread-next", WriteToken: "write", AdminToken: "admin"}
	c.Serve.Access.JWT.Secrets = [][]byte{secret}
}

// sign takes claims as JSON without its braces. They hold for an hour unless they say otherwise.
func sign(t *testing.T, key []byte, claims string) string {
	t.Helper()
	var given map[string]json.RawMessage
	if err := json.Unmarshal([]byte("{"+claims+"}"), &given); err != nil {
		t.Fatal(err)
	}
	all := jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix()}
	for name, value := range given {
		all[name] = value
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, all).SignedString(key)
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func bearer(token string) string { return "Authorization: Bearer " + token }

// leastRole has every operation of every door, so a new one fails the test until it is listed.
var leastRole = map[access.Role][]string{
	access.Nobody: {"healthz", "ready", "console", "consoleFile"},
	access.Tenant: {"GET /q/mine", "POST /q mine", "GET /live?endpoint=mine"},
	access.Reader: {
		"lookup", "scan", "lookupBatch", "lookupTables", "query", "live", "tables", "sources", "export", "indexing", "metrics", "openapi",
		"endpoint", "endpoints", "board", "q_e", "GET /live?endpoint=e", "GET /q/missing", "GET /nowhere", "postgres SELECT 1",
	},
	access.Writer: {"execute", "append", "transaction", "refresh", "postgres DELETE FROM t WHERE id = 9"},
	access.Admin: {"attach", "queries", "check", "backup", "profile", "POST /sql DROP ENDPOINT IF EXISTS x", "postgres DROP ENDPOINT IF EXISTS x",
		"POST /sql DROP SOURCE IF EXISTS x", "postgres DROP SOURCE IF EXISTS x"},
}

func TestEveryRouteAndDoorAgainstEveryKindOfToken(t *testing.T) {
	t.Parallel()
	server, operations := startDocumented(t)
	// It fails once it is let in, since a stream would never end.
	server.SQL("CREATE ENDPOINT mine WITH (claims='tenant') AS SELECT random() FROM t WHERE id = $tenant")
	withTenants(&server.Config)
	server.Restart()
	postgres := startPostgres(t, server)
	tenant := sign(t, secret, `"tenant":1`)
	tokens := map[string]access.Role{
		"": access.Nobody, "wrong": access.Nobody, "read\tread-next": access.Nobody, tenant + "x": access.Nobody,
		sign(t, secret, `"tenant":1,"exp":1`): access.Nobody, sign(t, []byte("admin"), `"tenant":1`): access.Nobody,
		tenant: access.Tenant, sign(t, secret, `"tenant":1,"role":"admin","sub":"admin"`): access.Tenant,
		"read": access.Reader, "read-next": access.Reader, "write": access.Writer, "admin": access.Admin,
	}
	isLetIn := func(what, token string) bool {
		if sql, isPostgres := strings.CutPrefix(what, "postgres "); isPostgres {
			return postgres(token, sql)
		}
		method, rest, _ := strings.Cut(what, " ")
		target, body, _ := strings.Cut(rest, " ")
		if body == "mine" {
			body = `{"endpoints":["mine"]}`
		}
		var status int
		if at := slices.IndexFunc(operations, func(o operation) bool { return o.id == what }); at >= 0 {
			status = operations[at].send(server, "", bearer(token)).Status
		} else {
			status = server.Do(method, strings.Replace(target, "live?", "live?p.x=1&", 1), body, bearer(token)).Status
		}
		return status != http.StatusUnauthorized && status != http.StatusForbidden
	}
	listed := slices.Concat(slices.Collect(maps.Values(leastRole))...)
	for _, o := range operations {
		if !slices.Contains(listed, o.id) {
			t.Errorf("leastRole lacks %s", o.id)
		}
	}
	for least, all := range leastRole {
		for _, what := range all {
			for token, role := range tokens {
				if got := isLetIn(what, token); got != (role >= least) {
					t.Errorf("%s lets in %.20q, whose role is %d: %t", what, token, role, got)
				}
			}
		}
	}
	for _, o := range operations {
		if status := o.send(server, "access_token="+tenant).Status; status < http.StatusUnauthorized && !slices.Contains(leastRole[access.Nobody], o.id) {
			t.Errorf("%s takes a token in the URL", o.id)
		}
	}
	if reply := server.Do(http.MethodGet, "/live?endpoint=mine&access_token=admin", ""); reply.Status != http.StatusUnauthorized {
		t.Errorf("a fixed token in the URL gives %d", reply.Status)
	}
}

// startPostgres returns a function that reports whether a statement succeeds with a password.
func startPostgres(t *testing.T, server *tarntest.Server) func(password, sql string) bool {
	c := server.Config.Serve
	door := pgwire.New(pgwire.Config{Tokens: c.Access.Tokens, Memory: c.Memory, MaxMessageBytes: c.MaxBodyBytes, Logger: c.Logger})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	door.Ready(server.Node)
	go func() { _ = door.Serve(listener) }()
	t.Cleanup(func() { _ = door.Shutdown(t.Context()) })
	return func(password, sql string) bool {
		conn, err := pgx.Connect(t.Context(), fmt.Sprintf("postgres://%s@%s/tarn?sslmode=disable", url.UserPassword("u", password), listener.Addr()))
		if err == nil {
			_, err = conn.Exec(t.Context(), sql)
			_ = conn.Close(t.Context())
		}
		return err == nil
	}
}

func startTenants(t *testing.T, definitions string, adjust ...func(*tarntest.Config)) *tarntest.Server {
	server := tarntest.Start(t, append(adjust, withTenants)...)
	server.Must(http.MethodPost, "/sql", `CREATE TABLE t (tenant BIGINT, org VARCHAR, note VARCHAR);
		INSERT INTO t VALUES (7, '7', 'seven'), (8, '78', 'eight'), (9007199254740992, '', 'even'), (9007199254740993, '007', 'odd');`+definitions, bearer("admin"))
	return server
}

func TestATenantGetsOnlyWhatItsClaimsName(t *testing.T) {
	t.Parallel()
	server := startTenants(t, `CREATE ENDPOINT one WITH (claims='tenant', optional='note') AS SELECT note FROM t WHERE tenant = $tenant AND note <> coalesce($note, '');
		CREATE ENDPOINT many WITH (claims='orgs:app_metadata.orgs') AS SELECT note FROM t WHERE org IN $orgs ORDER BY 1;
		CREATE ENDPOINT named WITH (claims='orgId, id:https://app.example/ids.main') AS SELECT note FROM t WHERE org = $orgId AND tenant = $id;
		CREATE ENDPOINT free AS SELECT note FROM t WHERE tenant = $tenant`)
	// The second round meets what the first has left in the caches.
	for range 3 {
		for _, c := range [][3]string{
			{`"tenant":7`, "GET /q/one", `200 [{"note":"seven"}]`}, {`"tenant":"8"`, "GET /q/one", `200 [{"note":"eight"}]`},
			{`"tenant":9007199254740993`, "GET /q/one", `200 [{"note":"odd"}]`}, {`"tenant":9007199254740992`, "GET /q/one", `200 [{"note":"even"}]`},
			{`"tenant":7.4`, "GET /q/one", "403 does not fit"}, {`"tenant":"7 OR true"`, "GET /q/one", "403 does not fit"},
			{`"tenant":[7,8]`, "GET /q/one", "403 not a list"}, {`"tenant":{"id":7}`, "GET /q/one", "403 does not fit"},
			{`"tenant":null`, "GET /q/one", "403 lacks the claim"}, {`"Tenant":7`, "GET /q/one", "403 lacks the claim"},
			{`"sub":"ada"`, "GET /q/one?p.tenant=7", "403 cannot set it"}, {`"tenant":7`, "GET /q/one?p.TENANT=8", "403 cannot set it"},
			{`"tenant":7`, "GET /q/one?%70.t%65nant=8", "403 cannot set it"}, {`"tenant":7`, "GET /q/one?p.tenant", "403 cannot set it"},
			{`"tenant":7`, "GET /q/one?p.$tenant=8", "400 unknown"}, {`"tenant":7`, "GET /q/one?p.tenant[]=8", "400 unknown"},
			{`"tenant":7`, "GET /q/one?p.1=8", "400 unknown"}, {`"tenant":7`, "GET /live?endpoint=one&p.Tenant=8", "403 cannot set it"},
			{`"tenant":7`, "GET /q/one?cache=off", "403 read token"},
			{`"tenant":7,"note":"seven"`, "GET /q/one", `200 [{"note":"seven"}]`},
			{`"tenant":7`, `POST /q {"endpoints":["one"],"params":{"Tenant":null}}`, "403 cannot set it"},
			{`"tenant":7`, `POST /q {"endpoints":["one","free"]}`, "403 no endpoint"}, {`"tenant":7`, "GET /q/free?p.tenant=7", "403 no endpoint"},
			{`"app_metadata":{"orgs":["7","007"]}`, "GET /q/many", `200 [{"note":"odd"},{"note":"seven"}]`},
			{`"app_metadata":{"orgs":78}`, "GET /q/many", `200 [{"note":"eight"}]`}, {`"app_metadata":{"orgs":[]}`, "GET /q/many", "200 []"},
			{`"app_metadata":{"orgs":[null]}`, "GET /q/many", "403 does not fit"}, {`"orgs":["7"]`, "GET /q/many", "403 lacks the claim"},
			{`"orgId":7,"https://app.example/ids":{"main":7}`, "GET /q/named", `200 [{"note":"seven"}]`},
			{`"tenant":8,"app_metadata":{"orgs":"7"}`, `POST /q {"endpoints":["one","many"]}`, `200 {"one":[{"note":"eight"}],"many":[{"note":"seven"}]}`},
		} {
			request := append(strings.SplitN(c[1], " ", 3), "")
			reply := server.Do(request[0], request[1], request[2], bearer(sign(t, secret, c[0])))
			status, want, _ := strings.Cut(c[2], " ")
			if fmt.Sprint(reply.Status) != status || !strings.Contains(reply.Body, want) || status == "200" && reply.Body != want {
				t.Errorf("%s with %s gives %d %s, want %s", c[1], c[0], reply.Status, reply.Body, c[2])
			} else if control := reply.Header.Get("Cache-Control"); !strings.HasPrefix(control, "private") {
				t.Errorf("%s has Cache-Control: %s", c[1], control)
			}
		}
	}
}

// lockedBuffer is a log that a test may read.
type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(data []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(data)
}

func TestATenantsErrorsQuoteNothingAndItsTokenIsNeverLogged(t *testing.T) {
	t.Parallel()
	var log lockedBuffer
	server := startTenants(t, `CREATE TABLE later (note VARCHAR); CREATE TABLE private AS SELECT 1 AS n;
		CREATE ENDPOINT fails WITH (claims='tenant') AS SELECT max(note::INTEGER) + $tenant FROM t WHERE tenant = 8;
		CREATE ENDPOINT will WITH (claims='tenant') AS SELECT max(note::INTEGER) + $tenant AS n FROM later;
		CREATE ENDPOINT broken WITH (claims='tenant') AS FROM private WHERE n = $tenant; DROP TABLE private`, func(c *tarntest.Config) {
		c.Serve.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
		c.Node.Logger, c.Node.SlowQuery = c.Serve.Logger, 1
	})
	token := sign(t, secret, `"tenant":7`)
	const hidden = `{"error":"the query failed; the same call with the read token gives the cause"`
	for name, cause := range map[string]string{"fails": "eight", "broken": "private"} {
		if told := server.Do(http.MethodGet, "/q/"+name+"?p.tenant=7", "", bearer("read")).Body; !strings.Contains(told, cause) {
			t.Errorf("the read token is told %s", told)
		}
		for _, reply := range []tarntest.Reply{
			server.Do(http.MethodGet, "/q/"+name, "", bearer(token)), server.Do(http.MethodGet, "/live?endpoint="+name+"&access_token="+token, ""),
			server.Do(http.MethodPost, "/q", `{"endpoints":["will","`+name+`"]}`, bearer(token)),
		} {
			if reply.Status != http.StatusBadRequest || !strings.HasPrefix(reply.Body, hidden) {
				t.Errorf("%s gives %d %s", name, reply.Status, reply.Body)
			}
		}
	}
	next := follow(t, server, "endpoint=will&access_token="+token)
	next()
	server.Must(http.MethodPost, "/sql", "INSERT INTO later VALUES ('theirs')", bearer("write"))
	if got := next(); !strings.HasPrefix(got, "event: error|data: "+hidden) {
		t.Errorf("the stream gives %s", got)
	}
	server.Do(http.MethodGet, "/live?access_token="+token+" x", "")
	listed := server.Must(http.MethodGet, "/queries", "", bearer("admin")).Body
	server.Stop()
	if signature := token[strings.LastIndex(token, ".")+1:]; log.Len() == 0 || strings.Contains(log.String()+listed, signature) {
		t.Errorf("the log is empty or has the token: %s", log.String())
	}
}

func TestATenantsStreamEndsWithItsRights(t *testing.T) {
	t.Parallel()
	const create = "CREATE OR REPLACE ENDPOINT e %s AS SELECT note FROM t WHERE tenant = $tenant"
	server := startTenants(t, fmt.Sprintf(create, "WITH (claims='tenant')"))
	expires := time.Now().Unix() + 3
	brief := follow(t, server, "endpoint=e&access_token="+sign(t, secret, fmt.Sprintf(`"tenant":7,"exp":%d`, expires)))
	lasting := follow(t, server, "endpoint=e&access_token="+sign(t, secret, `"tenant":8`))
	if got := brief() + brief() + brief(); !strings.Contains(got, "seven") || !strings.HasSuffix(got, `token is expired","sqlstate":"28000"}`) || time.Now().Unix() < expires {
		t.Errorf("the stream gives %s", got)
	}
	server.Must(http.MethodPost, "/sql", fmt.Sprintf(create, ""), bearer("admin"))
	if got := lasting() + lasting() + lasting(); !strings.Contains(got, "eight") || !strings.HasSuffix(got, `"sqlstate":"42501"}`) {
		t.Errorf("the stream gives %s", got)
	}
}

func TestEachSubjectHasARateOfItsOwn(t *testing.T) {
	t.Parallel()
	server := startTenants(t, "CREATE ENDPOINT e WITH (claims='tenant', rps=1) AS SELECT note FROM t WHERE tenant = $tenant")
	for _, claims := range []string{`"tenant":7,"sub":"ada"`, `"tenant":7,"sub":"bo"`, `"tenant":7`, `"tenant":8`} {
		server.Must(http.MethodGet, "/q/e", "", bearer(sign(t, secret, claims)))
		// Another token of the same subject gains nothing.
		again := bearer(sign(t, secret, claims+`,"jti":"2"`))
		reply := server.Do(http.MethodPost, "/q", `{"endpoints":["e"]}`, again)
		for tries := 0; reply.Status != http.StatusTooManyRequests && tries < 20; tries++ {
			reply = server.Do(http.MethodGet, "/q/E?after=999999&timeout_ms=1", "", again)
		}
		if reply.Status != http.StatusTooManyRequests || reply.Header.Get("Retry-After") != "1" {
			t.Errorf("%s gets %d %s", claims, reply.Status, reply.Body)
		}
		server.Must(http.MethodGet, "/q/e?p.tenant=7", "", bearer("read"))
	}
}

func TestOneTenantCannotTakeTheWholeExecutor(t *testing.T) {
	t.Parallel()
	server := startTenants(t, "CREATE ENDPOINT e WITH (claims='tenant') AS SELECT bit_xor(hash(range + $tenant)) > 0 AS done FROM range($rows)")
	statuses := make(chan int)
	const requests = 100
	for user := range requests {
		token := sign(t, secret, fmt.Sprintf(`"tenant":7,"sub":"%d"`, user))
		go func() {
			request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprint(server.URL, "/q/e?p.rows=", int64(1)<<50+int64(user)), nil)
			request.Header.Set("Authorization", "Bearer "+token)
			if reply, err := server.Client.Do(request); err == nil {
				_ = reply.Body.Close()
				statuses <- reply.StatusCode
			}
		}()
	}
	const maxWaiting = 64
	for range requests - maxWaiting - sqlexec.Slots()/2 {
		if status := <-statuses; status != http.StatusTooManyRequests {
			t.Fatalf("a request past the tenant's share got %d", status)
		}
	}
	server.Must(http.MethodGet, "/q/e?p.rows=10", "", bearer(sign(t, secret, `"tenant":8`)))
}

func TestATenantCannotLoosenAnEndpointsBound(t *testing.T) {
	t.Parallel()
	server := startTenants(t, "CREATE ENDPOINT e WITH (claims='tenant') AS SELECT string_agg(note) AS notes FROM t WHERE tenant = $tenant")
	tenant := bearer(sign(t, secret, `"tenant":7`))
	server.Must(http.MethodGet, "/q/e", "", tenant)
	server.Must(http.MethodPost, "/sql", "DELETE FROM t", bearer("write"))
	if got := server.Must(http.MethodGet, "/q/e?stale_ms=600000", "", tenant).Body; got != `[{"notes":null}]` {
		t.Errorf("got %s", got)
	}
}
