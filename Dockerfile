FROM python:3.11-slim

# On Linux this torch brings its own CUDA libraries, so one image serves CPU and GPU workers.
RUN pip install --no-cache-dir torch==2.13.0
COPY . /tmp/source
RUN pip install --no-cache-dir /tmp/source \
    && rm -r /tmp/source \
    && useradd --create-home --uid 10001 tangentscope \
    && install -d -o tangentscope /data

USER 10001
WORKDIR /home/tangentscope
ENV TANGENTSCOPE_HOME=/data
# On a GPU, torch would send some products to Triton, which needs a C compiler that is not here.
ENV TORCH_DISABLE_NATIVE_JIT=1
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tangentscope"]
CMD ["serve", "--host", "0.0.0.0"]
