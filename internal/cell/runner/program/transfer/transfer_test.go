package transfer_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belay-run/belay/internal/cell/runner/program/transfer"
)

func newClient(t *testing.T) transfer.Client {
	c := transfer.NewClient(t.TempDir())
	c.Pause = time.Millisecond
	return c
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// get returns the content, or the error's text.
func get(t *testing.T, c transfer.Client, source transfer.Source) string {
	file, err := c.Download(t.Context(), source)
	if err != nil {
		return err.Error()
	}
	defer file.Close()
	content, _ := io.ReadAll(file.Content)
	return string(content)
}

func sum(text string) transfer.Checksum {
	return transfer.Checksum{Algorithm: "sha256", Digest: fmt.Sprintf("%X", sha256.Sum256([]byte(text)))}
}

// numbered sends another body each time that it sends one, so the content shows which a client has.
func numbered(t *testing.T, version *atomic.Int64) string {
	var sent atomic.Int64
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		tag, date := fmt.Sprintf(`"%d"`, version.Load()), time.Unix(version.Load(), 0).UTC().Format(http.TimeFormat)
		if r.Header.Get("If-None-Match") == tag || r.Header.Get("If-Modified-Since") == date {
			w.WriteHeader(http.StatusNotModified)
			return
		}
		if strings.HasPrefix(r.URL.Path, "/tag") {
			w.Header().Set("ETag", tag)
		} else if r.URL.Path == "/date" {
			w.Header().Set("Last-Modified", date)
		}
		fmt.Fprint(w, sent.Add(1))
	})
}

func TestADownloadIsCachedUntilItChanges(t *testing.T) {
	var version atomic.Int64
	c, url := newClient(t), numbered(t, &version)
	want := func(content, path, key string, checksum transfer.Checksum) {
		t.Helper()
		if got := get(t, c, transfer.Source{URL: url + path, CacheKey: key, Checksum: checksum}); got != content {
			t.Errorf("got %q, want %q", got, content)
		}
	}
	var none transfer.Checksum
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() { want("1", fmt.Sprint("/tag?signature=", i), "../tag", none) })
	}
	all.Wait()
	want("2", "/date", "date", none)
	want("2", "/date", "date", none)
	version.Add(1)
	want("3", "/tag", "../tag", none)
	want("4", "/date", "date", none)
	want("5", "/tag-elsewhere", "../tag", none)
	want("6", "/plain", "plain", none)
	want("7", "/plain", "plain", none)
	want("8", "/plain", "plain", sum("8"))
	want("8", "/plain", "plain", sum("8"))
	want("9", "/plain", "plain", sum("9"))
	want("10", "/tag", "", none)
	want("11", "/tag", "", none)
	if files, _ := os.ReadDir(c.Dir); len(files) != 4 {
		t.Errorf("beside the lock and three keys there are %v", files)
	}
}

func TestCacheDropsWhatWasUsedLongestAgo(t *testing.T) {
	c, url := newClient(t), numbered(t, new(atomic.Int64))
	c.MaxCache = 512 << 10
	var got []string
	for _, key := range []string{"a", "b", "a", "c", "a", "b"} {
		got = append(got, get(t, c, transfer.Source{URL: url + "/tag", CacheKey: key}))
		// File times are too coarse to order what happens within a few milliseconds.
		files, _ := os.ReadDir(c.Dir)
		for _, file := range files {
			info, _ := file.Info()
			_ = os.Chtimes(c.Dir+"/"+file.Name(), time.Time{}, info.ModTime().Add(-time.Hour))
		}
	}
	if fmt.Sprint(got) != "[1 2 1 3 1 4]" {
		t.Errorf("got %v", got)
	}
}

func TestFailuresSayWhyWithoutTheURL(t *testing.T) {
	var flaky atomic.Int64
	handler := func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "secret", r.Referer() != "":
			w.WriteHeader(http.StatusForbidden)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/", http.StatusFound)
		case r.URL.Path == "/lost":
			w.Header().Set("Location", "%secret")
			w.WriteHeader(http.StatusFound)
		case r.URL.Path == "/missing":
			w.WriteHeader(http.StatusNotFound)
		case r.URL.Path == "/flaky" && flaky.Add(1) < 3:
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/cut":
			w.Header().Set("Content-Length", "50")
		case r.URL.Path == "/large":
			_, _ = w.Write(make([]byte, 1<<20))
		case r.URL.Path == "/silent":
			<-r.Context().Done()
		default:
			fmt.Fprint(w, "content")
		}
	}
	url := strings.Replace(serve(t, handler), "//", "//user:secret@", 1)
	for path, want := range map[string]string{
		"/moved":   "content",
		"/flaky":   "content",
		"/missing": "answered 404",
		"/cut":     "no whole and valid answer",
		"/lost":    "no whole and valid answer",
		"/large":   "larger than 100 B",
		"/silent":  "was silent for 20ms",
		"/%":       "not a valid",
		"/wrong":   "its sha256 checksum is",
	} {
		c, source := newClient(t), transfer.Source{
			URL:      url + path + "?secret",
			CacheKey: "key",
			Checksum: sum("content"),
		}
		c.MaxDownload = 100
		switch path {
		case "/silent":
			c.DownloadIdleTimeout = 20 * time.Millisecond
		case "/wrong":
			source.Checksum = sum("other")
		}
		if got := get(t, c, source); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s gave %q", path, got)
		}
		if files, _ := os.ReadDir(c.Dir); want != "content" && len(files) > 1 {
			t.Errorf("%s left %v", path, files)
		}
	}
}

func TestAnUploadSendsItsContent(t *testing.T) {
	var tried atomic.Bool
	received := make(chan string, 10)
	url := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch {
		case r.URL.Path == "/found":
			http.Redirect(w, r, "/", http.StatusFound)
		case r.URL.Path == "/moved":
			http.Redirect(w, r, "/", http.StatusTemporaryRedirect)
		case !tried.Swap(true):
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			received <- fmt.Sprintln(r.Method, r.ContentLength, r.Header.Get("Content-MD5"), string(body))
		}
	})
	upload := func(path, text string) error {
		return newClient(t).Upload(t.Context(), url+path,
			io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	}
	for text, want := range map[string]string{
		"abc": "POST 3 kAFQmDzST7DWlj99KOF/cg== abc\n",
		"":    "POST 0 1B2M2Y8AsgTpgAmY7PhCfg== \n",
	} {
		if err := upload("/moved", text); err != nil {
			t.Fatal(err)
		}
		if got := <-received; got != want {
			t.Errorf("got %q", got)
		}
	}
	if err := upload("/found", "abc"); err == nil || !strings.Contains(err.Error(), "answered 302") {
		t.Errorf("a redirect that drops the body gave %v", err)
	}
}
