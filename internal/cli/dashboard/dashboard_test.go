package dashboard

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belay-run/belay/internal/apiv1/token"
	"github.com/belay-run/belay/internal/client"
)

// newDashboard has no server, so only what is refused before a call can be asked of it.
func newDashboard(t *testing.T) *Dashboard {
	config := client.Config{
		Addresses: []string{"127.0.0.1:0"},
		Token:     token.New(token.Fingerprint([]byte("ca"))).Text(),
	}
	d := New(config, func(name string) bool { return name == "dash.test" })
	t.Cleanup(d.Close)
	return d
}

// send makes a request as the page would, with further headers as pairs.
func send(d *Dashboard, method, url, body string, headers ...string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(method, url, strings.NewReader(body))
	w := httptest.NewRecorder()
	r.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	d.ServeHTTP(w, r)
	return w
}

const api = "http://localhost:7480/api/"

func logIn(d *Dashboard, code string) (key string) {
	var a loginResponse
	// A refusal has no key.
	_ = json.Unmarshal(send(d, http.MethodPost, api+"Login", `{"code": "`+code+`"}`).Body.Bytes(), &a)
	return a.Key
}

func TestWhatIsRefusedBeforeAnyCall(t *testing.T) {
	d := newDashboard(t)
	bearer := "Bearer " + logIn(d, d.NewCode())
	for _, c := range []struct {
		method, url, body string
		headers           []string
		want              int
	}{
		{"GET", "http://localhost:1/", "", nil, 200},
		{"GET", "http://[::1]:7480/main.js", "", nil, 200},
		{"GET", "http://DASH.test/", "", nil, 200},
		{"GET", "http://localhost.rebound.test:7480/", "", nil, 421},
		{"GET", "http://localhost/views/", "", nil, 404},
		{"GET", api + "Restart", "", nil, 404},
		{"POST", api + "Restart", "{}", []string{"Authorization", ""}, 401},
		{"POST", api + "Restart", "{}", []string{"Sec-Fetch-Site", "same-site"}, 403},
		{"POST", api + "Restart", "{}", []string{"Origin", "http://localhost:8080"}, 403},
		{"POST", api + "Login", "{}", []string{"Origin", "null"}, 403},
		{"POST", api + "Restart", "{}", []string{"Content-Type", "text/plain"}, 415},
		{"POST", api + "Restart", `{"ap": "web"}`, nil, 400},
		{"POST", api + "Restart", `{"app": "` + strings.Repeat("a", maxRequestBytes) + `"}`, nil, 400},
		{"POST", api + "Drain", `{"cell": "a", "discardVolumes": ["v"]}`, nil, 403},
		{"POST", api + "GetSecret", "{}", nil, 405},
		{"POST", api + "CreateToken", "{}", nil, 405},
		{"POST", api + "Login", "{}", nil, 401},
		{"POST", api + "Login", `{"token": "` + token.New(token.Fingerprint([]byte("other"))).Text() + `"}`, nil, 401},
	} {
		w := send(d, c.method, c.url, c.body, append([]string{"Authorization", bearer}, c.headers...)...)
		if w.Code != c.want || !strings.Contains(w.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Errorf("%s %s with %q: got %d %s and the headers %v, want %d",
				c.method, c.url, c.headers, w.Code, w.Body, w.Header(), c.want)
		}
	}
}

func TestCodesAndSessionsRunOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDashboard(t)
		replaced, code := d.NewCode(), d.NewCode()
		if logIn(d, replaced) != "" {
			t.Error("a code that was replaced logs in")
		}
		key := logIn(d, code)
		if key == "" || logIn(d, code) != "" {
			t.Error("a code does not log in exactly once")
		}
		code = d.NewCode()
		time.Sleep(CodeLifetime)
		if logIn(d, code) != "" || d.find(key) == nil {
			t.Error("after a code's life, it logs in or the session has ended")
		}
		time.Sleep(sessionLifetime)
		if d.find(key) != nil {
			t.Error("a session outlasts its life")
		}
	})
}

func TestOneTokenCannotCrowdOthersOut(t *testing.T) {
	d := newDashboard(t)
	c, err := client.New(d.config)
	if err != nil {
		t.Fatal(err)
	}
	other, _ := d.begin("other", c)
	first, _ := d.begin("busy", c)
	for range maxSessions {
		if _, err := d.begin("busy", c); err != nil {
			t.Fatal(err)
		}
	}
	if d.find(first) != nil || d.find(other) == nil {
		t.Error("the busy token's first session lasts, or the other's has ended")
	}
	admitted := 0
	for i := range maxSessions {
		if _, err := d.begin(strconv.Itoa(i), c); err == nil {
			admitted++
		}
	}
	if want := maxSessions - maxPerToken - 1; admitted != want {
		t.Errorf("%d more were let in, want %d", admitted, want)
	}
}

func TestThePageMakesNoMarkupAndNamesNoOtherSite(t *testing.T) {
	const svgNamespace = "http://www.w3.org/2000/svg"
	forbidden := regexp.MustCompile(`innerHTML|outerHTML|insertAdjacentHTML|document\.write|https?://`)
	err := fs.WalkDir(page, ".", func(path string, _ fs.DirEntry, err error) error {
		content, _ := page.ReadFile(path) // A folder has none.
		content = bytes.ReplaceAll(content, []byte(svgNamespace), nil)
		if forbidden.Match(content) {
			t.Errorf("%s has %s", path, forbidden.Find(content))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
