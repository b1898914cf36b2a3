import json
import operator
import os
import sys

import pyspark

from bench.functions.shared import as_line, cents_of, parse_visit, sessions, user_of

job, source, output = sys.argv[1:]
os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
settings = {
    "spark.ui.enabled": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.memory": "4g",
}
context = pyspark.SparkContext("local[*]", conf=pyspark.SparkConf().setAll(list(settings.items())))
lines = context.textFile(source)
if job == "words":
    rows = lines.flatMap(str.split).map(lambda word: (word, 1)).reduceByKey(operator.add)
elif job == "totals":
    rows = lines.map(json.loads).map(lambda e: (user_of(e), cents_of(e))).reduceByKey(operator.add)
else:
    groups = lines.map(parse_visit).groupBy(operator.itemgetter(0))
    by_time = operator.itemgetter(1)
    rows = groups.flatMap(lambda group: sessions(group[0], sorted(group[1], key=by_time)))
rows.map(as_line).saveAsTextFile(output)
context.stop()
