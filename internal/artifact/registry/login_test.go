package registry

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestASecretGivesTheLoginThatFitsTheImage(t *testing.T) {
	const config = `{"auths": {"https://Registry.example/v1/": {"auth": "YW5uOmE6Yg=="},
		"other.example:5000": {"identitytoken": "t"}}}`
	const paths = `{"auths": {"https://r.example/v2/": {"username": "all", "password": "p"},
		"r.example/a": {"username": "a", "password": "p"},
		"r.example/a/b/": {"username": "b", "password": "p"}, "s.example/a": {"username": "a", "password": "p"}}}`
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
		{
			secret:  `{"auths": {"registry.example": {}}}`,
			image:   "web",
			problem: "neither a password nor a credential helper",
		},
		{
			secret:  `{"credHelpers": {"registry.example": "x"}}`,
			image:   "other.example/web",
			problem: "no credentials for other.example",
		},
		{secret: paths, image: "r.example/a/b/web", want: Login{"b", "p"}},
		{secret: paths, image: "r.example/a/b:1", want: Login{"b", "p"}},
		{secret: paths, image: "r.example/a/bb", want: Login{"a", "p"}},
		{secret: paths, image: "r.example/ab", want: Login{"all", "p"}},
		{secret: paths, image: "s.example/other", want: Login{"a", "p"}},
	} {
		var access Access
		var login Login
		logins, err := ParseLogins([]byte(c.secret))
		if err == nil {
			access, err = NewAccess(c.image, logins)
		}
		if err == nil {
			login, _ = logins.password(access.Name)
		}
		switch {
		case c.problem == "" && (err != nil || login != c.want):
			t.Errorf("%q for %s gives %+v and %v", c.secret, c.image, login, err)
		case c.problem != "" && (err == nil || !strings.Contains(err.Error(), c.problem) ||
			strings.Contains(err.Error(), "hunter2")):
			t.Errorf("%q for %s gives the error %v, want %q", c.secret, c.image, err, c.problem)
		}
	}
}

func TestTheDefaultRegistryHasSeveralNames(t *testing.T) {
	access, err := NewAccess("busybox", Logins{fromMachine: true})
	if err != nil {
		t.Fatal(err)
	}
	host, _, _ := strings.Cut(access.Name.String(), "/")
	key := "https://index." + host + "/v1/"
	logins := Logins{passwords: map[string]Login{key: {"ann", "a"}}, helpers: map[string]string{key: "pass"}}
	login, _ := logins.password(access.Name)
	if login.Username != "ann" || logins.helper(host) != "pass" || helperKey(host) != key {
		t.Errorf("the key that `docker login` writes gives %+v, the helper %q, and %q to ask it",
			login, logins.helper(host), helperKey(host))
	}
}

func TestAConfigWithTextBeforeItIsNotTakenForAPassword(t *testing.T) {
	const config = `{"auths": {"r.example": {"username": "ann", "password": "hunter2"}}}`
	for _, before := range []string{"// exported at 12:00\n", "```json\n"} {
		_, err := ParseLogins([]byte(before + config))
		if err == nil || !strings.Contains(err.Error(), "text before") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("with %q first, the error is %v", before, err)
		}
	}
	if _, err := ParseLogins([]byte("_json_key:{\n\"type\": \"service_account\"\n}")); err != nil {
		t.Errorf("a password that is JSON was refused: %v", err)
	}
}
