"""The routes of the pages about money, below a workspace's."""

from django.urls import path

from billing.pages import overview

urlpatterns = [path("billing/", overview.show, name="billing")]
