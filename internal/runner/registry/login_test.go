package registry

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestLogins(t *testing.T) {
	const config = `{"auths": {"https://Registry.example/v1/": {"auth": "YW5uOmE6Yg=="}, "other.example:5000": {"identitytoken": "t"}}}`
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(config)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		secret, image string
		want          Login
		problem       string
	}{
		{secret: "ann:a:b\r\n", image: "any.example/web", want: Login{"ann", "a:b"}},
		{secret: "\uFEFFann:a:b", image: "web", want: Login{"ann", "a:b"}},
		{secret: config, image: "registry.example/web:1", want: Login{"ann", "a:b"}},
		{secret: wide, image: "registry.example/web:1", want: Login{"ann", "a:b"}},
		{secret: config, image: "other.example:5000/web", want: Login{Password: "t"}},
		{secret: config, image: "other.example/web", problem: "no credentials for other.example"},
		{secret: "hunter2", image: "web", problem: "neither"},
		{secret: `{"auths": hunter2`, image: "web", problem: "not valid"},
		{secret: `{"auths": {"registry.example": {}}, "credsStore": "desktop"}`, image: "web", problem: "credential helper"},
	} {
		var access Access
		logins, err := ParseLogins([]byte(c.secret))
		if err == nil {
			access, err = To(c.image, logins)
		}
		switch {
		case c.problem == "" && (err != nil || access.login != c.want):
			t.Errorf("%q for %s gives %+v and %v", c.secret, c.image, access.login, err)
		case c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%q for %s gives the error %v, want %q", c.secret, c.image, err, c.problem)
		}
	}
}

func TestTheDefaultRegistryHasSeveralNames(t *testing.T) {
	access, err := To("busybox", nil)
	if err != nil {
		t.Fatal(err)
	}
	host, _, _ := strings.Cut(access.Name.String(), "/")
	if access, err = To("busybox", Logins{"https://index." + host + "/v1/": {"ann", "a"}}); err != nil || access.login.Username != "ann" {
		t.Errorf("the key that `docker login` writes gives %+v and %v", access.login, err)
	}
}
