BEGIN TRANSACTION;
CREATE TABLE replies (key TEXT PRIMARY KEY, reply TEXT NOT NULL);
INSERT INTO "replies" VALUES('56f70a47d91ef7ef1d85421534eb8d16096529ad67b1ed1d37d4ac79bcffd5dc','{"model": "openai:x", "model_name": "x", "revision": "served-1", "settings": {"max_tokens": 1024, "temperature": null, "max_side": null, "rotate": 0, "base_url": "http://127.0.0.1:9/v1"}, "text": "Stored in format 1.", "status": "ok", "error": null, "input_tokens": 1000, "output_tokens": 100, "thinking_tokens": 60, "cached_tokens": null, "dtype": null, "width": 1, "height": 1, "seconds": 0.0665, "load_seconds": 0.117, "image": "dot.ppm", "prompt": "Describe this image.", "image_sha256": "6ef8e159c1ceb016f798e252c1146425e54f6f2b940e92713a9afa9493165dfc"}');
CREATE TABLE vlmcap (kind TEXT PRIMARY KEY, format_version INTEGER);
INSERT INTO "vlmcap" VALUES('replies',1);
COMMIT;
