package router

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/belay-run/belay/internal/apiv1"
	"github.com/belay-run/belay/internal/core/model"
)

func requestFrom(peer, url string, lines ...string) *http.Request {
	r := httptest.NewRequest(http.MethodGet, url, nil)
	r.RemoteAddr = peer
	for _, line := range lines {
		name, value, _ := strings.Cut(line, ": ")
		r.Header.Add(name, value)
	}
	return r
}

var tenNet = trustedProxies{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fd00::/8")}

func TestForwardingHeadersAreBelievedOnlyFromATrustedProxy(t *testing.T) {
	claims := []string{
		"X-Forwarded-For: 192.0.2.1", "X-Forwarded-Host: shop.test", "X-Forwarded-Proto: HTTPS",
		"X-Forwarded-Port: 443", "X_Forwarded_For: x",
	}
	for _, c := range []struct {
		peer   string
		header []string
		// X-Forwarded-For, X-Real-IP, the host, the scheme, and how many headers there are.
		want string
	}{
		{"192.0.2.9:1", claims, "192.0.2.9|192.0.2.9|web.test|http|4"},
		{"10.0.0.1:1", claims, "192.0.2.1, 10.0.0.1|192.0.2.1|shop.test|https|5"},
		{"10.0.0.1:1", nil, "10.0.0.1|10.0.0.1|web.test|http|4"},
		{"10.0.0.1:1", []string{
			"X-Forwarded-For: 10.9.9.9, 192.0.2.1:77", "X-Forwarded-For: 10.0.0.2", "X-Real-Ip: 10.9.9.9",
		},
			"10.9.9.9, 192.0.2.1:77, 10.0.0.2, 10.0.0.1|192.0.2.1|web.test|http|4"},
		{"10.0.0.1:1", []string{"X-Forwarded-For: 192.0.2.1, unknown", "X-Forwarded-Proto: gopher"},
			"192.0.2.1, unknown, 10.0.0.1|10.0.0.1|web.test|http|4"},
		{"[fd00::1]:1", []string{"X-Real-Ip: 2001:db8::1", "X-Forwarded-Proto: https, http"},
			"fd00::1|2001:db8::1|web.test|https|4"},
		{"10.0.0.1:1", []string{`Forwarded: for=192.0.2.1; Proto="https", proto=http`},
			"10.0.0.1|10.0.0.1|web.test|https|5"},
	} {
		r := requestFrom(c.peer, "http://web.test/", c.header...)
		x := &exchange{proxy: &proxy{table: newTable(defaultLimits()), trusted: tenNet}, r: r}
		x.prepare()
		get := r.Header.Get
		got := fmt.Sprintf("%s|%s|%s|%s|%d", get("X-Forwarded-For"), get("X-Real-Ip"), get("X-Forwarded-Host"),
			get("X-Forwarded-Proto"), len(r.Header))
		if got != c.want {
			t.Errorf("from %s with %q:\n got %s\nwant %s", c.peer, c.header, got, c.want)
		}
	}
}

func TestOnlyWhatHTTPSWillServeIsRedirected(t *testing.T) {
	loaded := make(chan struct{})
	close(loaded)
	f := newFrontend(newTable(defaultLimits()), loaded, defaultLimits(), slog.New(slog.DiscardHandler))
	f.httpsPort, f.trusted = 443, tenNet
	f.table.apply(&apiv1.WatchRoutesResponse{Apps: []*apiv1.RoutedApp{
		{Name: "web", Tls: true, Routes: []*model.Route{{Host: "web.test"}, {Host: "new.test"}, {Host: "[::1]"}}},
	}})
	f.certs.hosts = map[string]*hostCert{
		"web.test": {&apiv1.SecureHost{
			Redirect:         true,
			ChallengeToken:   "ours",
			KeyAuthorization: "ours.proof",
		}, new(tls.Certificate)},
		"[::1]":    {&apiv1.SecureHost{Redirect: true}, new(tls.Certificate)},
		"new.test": {new(apiv1.SecureHost), new(tls.Certificate)},
	}
	const untrusted, trusted, forApp = "192.0.2.9:1", "10.0.0.1:1", "503 "
	for _, c := range []struct {
		request *http.Request
		want    string
	}{
		{requestFrom(untrusted, "http://web.test//other.test/?a=%20"), "308 https://web.test//other.test/?a=%20"},
		{requestFrom(untrusted, "http://[::1]:8080/"), "308 https://[::1]/"},
		{requestFrom(untrusted, "http://web.test/", "X-Forwarded-Proto: https"), "308 https://web.test/"},
		{requestFrom(trusted, "http://web.test/", "X-Forwarded-Proto: http"), "308 https://web.test/"},
		{requestFrom(trusted, "http://web.test/", "X-Forwarded-Proto: https"), forApp},
		{requestFrom(trusted, "https://web.test/", "X-Forwarded-Proto: http"), forApp},
		{requestFrom(untrusted, "http://new.test/"), forApp},
		{requestFrom(untrusted, "http://web.test"+challengePath+"ours"), "200 "},
		{requestFrom(untrusted, "http://new.test"+challengePath+"ours"), forApp},
		{requestFrom(untrusted, "http://web.test"+challengePath+"theirs"), forApp},
		{requestFrom(untrusted, "http://web.test"+challengePath+"../../admin"),
			"308 https://web.test" + challengePath + "../../admin"},
	} {
		response := httptest.NewRecorder()
		f.ServeHTTP(response, c.request)
		if got := fmt.Sprint(response.Code, " ", response.Header().Get("Location")); got != c.want {
			t.Errorf("%s from %s: got %q, want %q", c.request.URL, c.request.RemoteAddr, got, c.want)
		}
	}
}
