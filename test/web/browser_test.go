package web

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/belay-run/belay/test/cluster"
)

// browser starts Chromium, which can resolve no name but those under .test, and those to the dashboard's address.
func browser(t *testing.T, ip string) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.WindowSize(1360, 800),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update",
			true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", fmt.Sprintf("MAP *.test %s, MAP * ~NOTFOUND, EXCLUDE 127.*", ip)))
	ctx, stop := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // If it cannot close, it is killed.
	return ctx
}

// tab is a page that a test looks at as a person would: it waits for what should appear, and uses real keys and clicks.
type tab struct {
	t    *testing.T
	c    *cluster.Cluster
	ctx  context.Context
	base string

	mu     sync.Mutex
	errors []string
}

func newTab(ctx context.Context, t *testing.T, c *cluster.Cluster, base string) *tab {
	p := &tab{t: t, c: c, ctx: ctx, base: base}
	messages := chromedp.Console(ctx)
	go func() {
		for m, err := range messages {
			// The browser logs each refusal, and the tests ask for some.
			if err == nil && m.Type != "debug" && !strings.Contains(m.URL, "/api/") {
				p.mu.Lock()
				p.errors = append(p.errors, m.Text+" at "+m.URL)
				p.mu.Unlock()
			}
		}
	}()
	return p
}

func (p *tab) checkConsole() {
	p.t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.errors) > 0 {
		p.t.Errorf("the console has %q", p.errors)
	}
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, cluster.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatal(err)
	}
}

// prelude has what the tests' expressions share.
const prelude = `const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];
const named = (s, text) => $$(s).find((e) => e.textContent.trim().startsWith(text));`

func try[T any](p *tab, expression string) (T, error) {
	return chromedp.Run(p.ctx, chromedp.Evaluate[T]("(async () => {"+prelude+"return "+expression+"})()",
		chromedp.EvalAwaitPromise))
}

func eval[T any](p *tab, expression string) T {
	p.t.Helper()
	value, err := try[T](p, expression)
	if err != nil {
		p.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// await waits until an expression is true.
func (p *tab) await(format string, args ...any) {
	p.t.Helper()
	expression := fmt.Sprintf(format, args...)
	p.c.Await(func() error {
		holds, err := try[bool](p, "Boolean("+expression+")")
		if holds {
			return nil
		}
		text, _ := try[string](p, "document.body.innerText")
		return errors.Join(err, fmt.Errorf("%s does not hold on a page that says:\n%s", expression, text))
	})
}

// shows waits until an element has each text.
func (p *tab) shows(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await("$$(%q).some((e) => e.textContent.includes(%q))", selector, text)
	}
}

// open goes to a route of the loaded page, and waits until that is drawn, under its heading.
func (p *tab) open(route, heading string) {
	p.t.Helper()
	eval[string](p, fmt.Sprintf("location.hash = %q", "#/"+route))
	p.await("decodeURIComponent($('.view').dataset.route) === %q && named('h1', %q)", "#/"+route, heading)
}

// aim returns an element's middle. A live page may move before the click arrives, which then has no effect.
const aim = `((e) => {
	e.scrollIntoView({block: 'center'});
	window.aimed = e;
	window.missed = true;
	window.catcher ??= (click) => {
		if (!window.missed) return;
		window.missed = !window.aimed.contains(click.target);
		if (window.missed) { click.preventDefault(); click.stopPropagation(); }
	};
	addEventListener('click', window.catcher, true);
	const r = e.getBoundingClientRect();
	return [r.x + r.width/2, r.y + r.height/2];
})`

func (p *tab) click(selector, text string) {
	p.t.Helper()
	element := fmt.Sprintf("named(%q, %q)", selector, text)
	p.await("%s", element)
	p.c.Await(func() error {
		at, err := try[[2]float64](p, aim+"("+element+")")
		if err != nil {
			return err
		}
		p.do(chromedp.MouseClickXY(at[0], at[1]))
		if missed, _ := try[bool](p, "window.missed === true"); missed { // It fails if the click has left the page.
			return fmt.Errorf("%s moved away from the click", element)
		}
		return nil
	})
}

func (p *tab) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

// filter presses the shortcut, and types. KeyEvent would type the slash too, though the page has prevented that.
func (p *tab) filter(text string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: "keyDown",
		Key:  "/",
		Text: "/",
	})
	if err != nil {
		p.t.Fatal(err)
	}
	p.press(text)
}

// offer gives the login page a token, as a paste would.
func (p *tab) offer(token string) {
	p.t.Helper()
	p.await("document.activeElement.name === 'token'")
	eval[string](p, fmt.Sprintf("document.activeElement.value = %q", token))
	p.press("\r")
}

func (p *tab) logInWith(token string) {
	p.t.Helper()
	p.click("button[aria-label='Log out']", "")
	p.offer(token)
	p.await("$('.viewer')")
}

// status is that of a call made behind the page's back, with its session.
func (p *tab) status(method, request string) int {
	p.t.Helper()
	return eval[int](p, fmt.Sprintf(`(await fetch('/api/%s', {method: 'POST', body: %q,
		headers: {'Content-Type': 'application/json',
			Authorization: 'Bearer ' + localStorage.getItem('belay.session')}})).status`, method, request))
}

// lanes tells each of a slot's instances in the timeline by its phases, as in "old: serving, unrouted".
func lanes(slot string) string {
	return fmt.Sprintf(`[...named('.handover', %q)?.querySelectorAll('.lane') ?? []]
		.map((l) => l.querySelector('.era').textContent + ': ' + l.querySelector('.track').ariaLabel).join('; ')`, slot)
}
