BEGIN TRANSACTION;
CREATE TABLE slots (slot INTEGER PRIMARY KEY, item TEXT NOT NULL, wanted INTEGER NOT NULL);
INSERT INTO "slots" VALUES(0,'{"image": "cat.jpg", "left": "north", "right": "south"}',0);
INSERT INTO "slots" VALUES(1,'{"image": "clock.jpg", "left": "north", "right": "south"}',0);
CREATE TABLE study (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "study" VALUES('task','"votes"');
INSERT INTO "study" VALUES('answer_column','"winner"');
INSERT INTO "study" VALUES('captions','[["cat.jpg", "north", "w"], ["cat.jpg", "south", "x"], ["clock.jpg", "north", "y"], ["clock.jpg", "south", "z"]]');
INSERT INTO "study" VALUES('images','{"cat.jpg": "4668d369e5b6d24b59c1037eb8a206ec81c56e27ba168465f725a8202feea20c", "clock.jpg": "002cd92ec52f8a001eb2675bd80f24b1363499a78cadff92625741566526e158"}');
INSERT INTO "study" VALUES('schedule','"balanced"');
INSERT INTO "study" VALUES('seed','0');
CREATE TABLE tickets (
            ticket TEXT PRIMARY KEY, slot INTEGER NOT NULL, judge TEXT NOT NULL, labeller TEXT NOT NULL,
            item TEXT NOT NULL, state TEXT NOT NULL, issued REAL NOT NULL, answer TEXT, answered REAL, duration REAL);
INSERT INTO "tickets" VALUES('2d8200577794b7de357ae7ad',0,'p','person','{"image": "cat.jpg", "left": "north", "right": "south"}','answered',1.79818500196953940392e+09,'left',1.79818500196990871432e+09,1.5);
INSERT INTO "tickets" VALUES('00e5915a8bfe93e108a03f65',1,'p','person','{"image": "clock.jpg", "left": "south", "right": "north"}','answered',1.79818500197013497353e+09,'tie',1.79818500197025609018e+09,1.5);
CREATE TABLE vlmcap (kind TEXT PRIMARY KEY, format_version INTEGER);
INSERT INTO "vlmcap" VALUES('labels',1);
CREATE INDEX wanting ON slots (slot) WHERE wanted > 0;
CREATE INDEX by_judge ON tickets (judge, slot);
CREATE INDEX by_state ON tickets (state, judge);
COMMIT;
