package peers

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
)

// appPort is the app's behind a peer. belay picks its own.
const appPort = "9000"

// nginxConfig takes a name, the number of workers, and the servers. No connection is closed for its age.
const nginxConfig = `
daemon off;
pid /run/%s.pid;
worker_processes %s;
events { worker_connections 4096; }
http {
  access_log off;
  keepalive_requests 1000000000;
  client_body_temp_path /run/body;
  proxy_temp_path /run/proxy;
  fastcgi_temp_path /run/fastcgi;
  uwsgi_temp_path /run/uwsgi;
  scgi_temp_path /run/scgi;
  %s
}
`

const nginxApp = `server {
    listen 127.0.0.1:$PORT;
    location / { return 200 ok; }
    location = /status { stub_status; }
  }`

// nginxProxy keeps its connections to the app, and sets the headers that the other two set.
const nginxProxy = `upstream app {
    server 127.0.0.1:` + appPort + `;
    keepalive 512;
    keepalive_requests 1000000000;
  }
  server {
    listen ` + routerAddress + ` reuseport;
    location / {
      proxy_pass http://app;
      proxy_http_version 1.1;
      proxy_set_header Connection "";
      proxy_set_header Host $host;
      proxy_set_header X-Real-IP $remote_addr;
      proxy_set_header X-Forwarded-For $remote_addr;
      proxy_set_header X-Forwarded-Host $host;
      proxy_set_header X-Forwarded-Proto $scheme;
    }
  }`

// traefikConfig looks for no update, and reports no usage. By default it keeps 200 connections to the app.
const traefikConfig = `
global: {checkNewVersion: false, sendAnonymousUsage: false}
entryPoints: {web: {address: "` + routerAddress + `"}}
providers: {file: {filename: routes.yaml}}
`

const traefikRoutes = `
http:
  routers: {app: {rule: 'Host("%s")', service: app}}
  services: {app: {loadBalancer: {servers: [{url: "http://127.0.0.1:` + appPort + `"}]}}}
`

// startProxy starts the subject, with nginx as the app behind it.
func startProxy(ctx context.Context, t trial) error {
	script := filepath.Join(t.Dir, "app.sh")
	text := "cat >/run/app.conf <<END" + fmt.Sprintf(nginxConfig, "app", "1", nginxApp) +
		"END\nexec nginx -e stderr -c /run/app.conf\n"
	if err := os.WriteFile(script, []byte(text), 0o600); err != nil {
		return err
	}
	app := []string{"env", "PATH=" + os.Getenv("PATH"), "sh", script}
	if t.Subject == "belay" {
		b, err := startBelay(ctx, t)
		if err != nil {
			return err
		}
		return b.submit(ctx, "app", 1, app)
	}
	// belay gives an instance a session of its own, by which Linux may share out the processors.
	if err := launch(ctx, nil, append([]string{"setsid", "env", "PORT=" + appPort}, app...)...); err != nil {
		return err
	}
	if t.Subject == "traefik" {
		files := map[string]string{
			"traefik.yaml": traefikConfig,
			"routes.yaml":  fmt.Sprintf(traefikRoutes, hostOf("app")),
		}
		return launch(ctx, files, "traefik", "--configFile=traefik.yaml")
	}
	files := map[string]string{"proxy.conf": fmt.Sprintf(nginxConfig, "proxy", "auto", nginxProxy)}
	return launch(ctx, files, "nginx", "-e", "stderr", "-c", filepath.Join(t.Dir, "proxy.conf"))
}
