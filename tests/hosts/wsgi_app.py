from queuety_async import Queuety

app = Queuety().__enter__()
app.dispatch("at-import").blocking()


def application(environ, start_response):
    job = app.get(app.dispatch("work").blocking()).blocking()
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [str(job.id).encode()]
