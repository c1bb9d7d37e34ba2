package model

import (
	"strings"
	"testing"
)

func TestParseRoute(t *testing.T) {
	for text, want := range map[string][2]string{
		"localhost":          {"localhost", ""},
		"Example.COM./":      {"example.com", ""},
		"a.test/API/v1/":     {"a.test", "/API/v1"},
		"a.test/café/.well":  {"a.test", "/café/.well"},
		"*.Bücher.test":      {"*.xn--bcher-kva.test", ""},
		"r3---a.my_app.test": {"r3---a.my_app.test", ""},
		"10.0.0.1/a":         {"10.0.0.1", "/a"},
		"[2001:DB8:0::1]/a":  {"[2001:db8::1]", "/a"},
		"::1":                {"[::1]", ""},
	} {
		route, err := ParseRoute(text)
		if err != nil || route.Host != want[0] || route.Path != want[1] {
			t.Errorf("%s: got %v, %v", text, route, err)
		}
		if again, err := ParseRoute(route.Text()); err != nil || CompareRoutes(route, again) != 0 {
			t.Errorf("%s: its text %s gives %v, %v", text, route.Text(), again, err)
		}
	}
}

func TestParseRouteRefuses(t *testing.T) {
	for want, texts := range map[string][]string{
		"no host":            {"", "/a"},
		"has a scheme":       {"https://a.test"},
		"is not a TCP route": {"tcp://", "tcp://5000", "tcp://a:5000", "tcp://:0", "tcp://:65536", "tcp://:5000/a"},
		"has a port":         {"a.test:80", "[::1]:80/a", ":80"},
		"misplaced *":        {"*", "a.*.test", "*a.test", "*.*.test"},
		"not a valid host": {"a..test", "-a.test", "a b", "a\r\nb", "u@a.test", "1.2.3.256", "*.1.2.3.4",
			"fe80::1%eth0", "*.", "\xff", strings.Repeat("a", 64)},
		"too long":     {strings.Repeat("a.", 127) + "a", "a/" + strings.Repeat("a", MaxPath)},
		"dot segment":  {"a/.", "a/b/../c"},
		"two slashes":  {"a//", "a/b//c"},
		"query":        {"a/b?c", "a/b#c"},
		"decoded path": {"a/%2e%2e"},
		"a space":      {"a/b c", "a/b\u00a0"},
		"control":      {"a/\x1b", "a/\u202e"},
	} {
		for _, text := range texts {
			if route, err := ParseRoute(text); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, %v; want an error with %q", text, route, err, want)
			}
		}
	}
}
