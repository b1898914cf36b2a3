"""Three jobs, written for each tool that runs Python functions. Run one as a module:

python -m bench.functions.TOOL JOB INPUT OUTPUT_FOLDER
"""
