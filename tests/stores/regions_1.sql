BEGIN TRANSACTION;
CREATE TABLE regions (image TEXT PRIMARY KEY, sha256 TEXT NOT NULL, tags TEXT NOT NULL, features BLOB NOT NULL);
INSERT INTO "regions" VALUES('dog.jpg','0','["dog"]',zeroblob(4108));
CREATE TABLE settings (settings TEXT NOT NULL);
INSERT INTO "settings" VALUES('{"detector": "none", "revision": "0", "size": 224}');
CREATE TABLE vlmcap (kind TEXT PRIMARY KEY, format_version INTEGER);
INSERT INTO "vlmcap" VALUES('regions',1);
COMMIT;
